"""Each test here runs on the stand-in for CuPy, and on the real CuPy: with a GPU, or else as a dry run."""

import sys

import pytest

from tests.cuda import dry_run, emulator, no_driver, stand_in
from tinygrad_nn.capture import origins
from tinygrad_nn.ops.devices import load_cupy

no_driver.install()  # before any test can import CuPy
# These take CuPy's place, so their code is no more the user's than CuPy's is.
origins.ARRAY_LIBRARIES += tuple(module.__file__ for module in (dry_run, emulator, no_driver, stand_in))


@pytest.fixture(scope="module", params=["stand-in", "dry-run", "gpu"])
def cupy(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "stand-in":
            patch.setitem(sys.modules, "cupy", stand_in)
            patch.setitem(sys.modules, "cupyx", stand_in.cupyx)
            patch.setitem(sys.modules, "nvmath.bindings", emulator.bindings)
        elif request.param == "dry-run":
            if reason := no_driver.install():
                pytest.skip(reason)
            dry_run.attach(patch)
        try:
            library = load_cupy()
        except (ImportError, RuntimeError) as error:
            pytest.skip(str(error))
        yield library
