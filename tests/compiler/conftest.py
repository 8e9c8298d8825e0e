import pytest

from tinygrad_nn.compiler import backends, cache, numpy_backend, plan


@pytest.fixture
def native():
    pytest.importorskip("llvmlite", reason="native code needs the jit extra")


@pytest.fixture
def numpy_only(monkeypatch):
    """As if the `jit` extra were not installed."""
    backend = plan.Backend(numpy_backend.NumPyExecutable, None)
    monkeypatch.setattr(backends, "host_backend", lambda: backend)


@pytest.fixture(params=["native", "numpy_only"])
def backend(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def never_plain(monkeypatch):
    """Fails a test in which a call falls back to the plain function, as that would compare it with itself."""
    monkeypatch.setattr(cache.Cache, "run_plain", lambda *args: pytest.fail("The call ran plain."))


@pytest.fixture
def small_tiles(native, monkeypatch):
    """Makes small arrays go the way of large ones: tile by tile, in three parts, and through BLAS."""
    from tinygrad_nn.compiler.cpu import executable, table
    from tinygrad_nn.compiler.loops import memory, products, tiling

    for module, name, value in [
        (tiling, "CORE_TIME", 1e-3),
        (memory, "CACHE", 300),
        (memory, "BLAS_ROWS", 3),
        (memory, "FEWEST_TILE_ROWS", 1),
        (products, "BLAS_SIDES", [(9, 9)]),
        (products, "BLAS_VOLUME", 0),
        (table, "SHARED_TIME", 0),
        (executable, "cores", lambda: 3),
    ]:
        monkeypatch.setattr(module, name, value)
