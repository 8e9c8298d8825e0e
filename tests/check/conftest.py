import pytest


@pytest.fixture(autouse=True)
def shorter_search(monkeypatch):
    """A search that finds no repair uses all its time, and many tests have one."""
    monkeypatch.setattr("tinygrad_nn.check.diagnosis.repairs.SECONDS", 5)
