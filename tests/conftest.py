import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

IS_FAST = os.environ.get("TINYGRAD_NN_FAST") != "0" and find_spec("tinygrad_nn.fast")
collect_ignore = [] if IS_FAST else ["fast"]  # importing a fast form would register it

# TINYGRAD_NN_EFFORT=100 runs every property test at a hundred times its usual size.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20 * int(os.environ.get("TINYGRAD_NN_EFFORT", "1")),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder with all of MNIST and the course's weights, which the package may not ship."""
    if "TINYGRAD_NN_DATA" not in os.environ:
        pytest.skip("set TINYGRAD_NN_DATA to a folder with mnist/ and coursera/")
    return Path(os.environ["TINYGRAD_NN_DATA"])


@pytest.fixture
def numpy_only(monkeypatch):
    """Large arrays go as they do without the jit extra."""
    if IS_FAST:
        monkeypatch.setattr("tinygrad_nn.fast.kernels.find_compiler", lambda: None)
