import pytest

from tinygrad_nn.notes.dataset import Dataset
from tinygrad_nn.notes.training import Trainer


@pytest.fixture(scope="session")
def sample():
    return Dataset.load(None, full=False)


@pytest.fixture
def trainer(tmp_path):
    return Trainer(tmp_path)
