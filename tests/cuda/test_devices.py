"""Moving tensors, the errors about devices, and the places where CuPy silently differs from NumPy."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

import tinygrad_nn as tn
from tests.cuda import stand_in
from tinygrad_nn.engine.buffers import owns_gpu_memory
from tinygrad_nn.nn import functional as F


def on_gpu(values, requires_grad=False):
    return tn.Tensor(tn.to(values, "cuda"), requires_grad)


def test_a_gradient_makes_the_trip_back(cupy):
    x = tn.Tensor([1.0, 2.0], requires_grad=True)
    moved = x.to("cuda").named("moved")
    J = np.sum(moved**3).to("cpu") * 2
    J.backward()
    assert (moved.device, J.device) == ("cuda", "cpu") and "device='cuda'" in repr(moved)
    assert isinstance(moved.grad, cupy.ndarray) and type(x.grad) is np.ndarray
    np.testing.assert_array_equal(x.grad, [6, 24])
    second = tn.hessian(lambda x: np.sum(x.to("cuda") ** 3))(np.array([1.0, 2.0]))
    np.testing.assert_array_equal(second, [[6, 0], [0, 12]])


def test_a_move_is_a_copy_and_staying_is_not(cupy):
    x = tn.Tensor([1.0, 2.0])
    moved = x.to("cuda", np.float32)
    x[0] = 5
    assert x.to("cpu") is x and moved.to("cuda") is moved and moved.to(np.float64).device == "cuda"
    np.testing.assert_array_equal(moved.numpy(), np.float32([1, 2]), strict=True)


@pytest.mark.parametrize(
    "combine",
    [np.add, np.matmul, np.maximum, F.linear, F.mse_loss, lambda a, b: np.concatenate([a, b])],
)
def test_tensors_on_different_devices_are_refused(cupy, combine):
    host, card = tn.Tensor(np.eye(2)), on_gpu(np.eye(2))
    for pair in [(host, card), (card, host)]:
        with pytest.raises(TypeError, match=r'different devices.*\.to\("cuda"\)'):
            combine(*pair)


@pytest.mark.parametrize(
    "combine", [lambda host, card: host.sum() * card, lambda host, card: np.einsum("i,i", host, card)]
)
def test_a_gradient_never_lands_on_the_wrong_device(cupy, combine):
    """CuPy itself lets a scalar from the host pass, and some of its functions upload in silence."""
    host = tn.Tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(TypeError, match="different devices"):
        combine(host, on_gpu([3.0, 4.0])).sum().backward()


def test_plain_arrays_and_lists_follow_the_tensor(cupy):
    w = on_gpu([1.0, 2.0], requires_grad=True)
    J = np.sum(np.eye(2) @ (w - [3, 5]) * np.array([1.0, 10.0]))
    J.backward(1.0)
    assert J.device == "cuda" and J.item() == -32
    assert w.grad.tolist() == [1, 10]
    w.data, w.grad = np.array([7.0, 8.0]), [0, 1]
    assert w.device == "cuda" and (w.data.tolist(), w.grad.tolist()) == ([7, 8], [0, 1])


def test_an_index_out_of_range_is_an_error_as_in_numpy(cupy):
    x = on_gpu(np.zeros((2, 3)))
    for index in ([0, 2], (slice(None), on_gpu([-4])), (..., np.array([3])), (np.array([True, False]), [3])):
        with pytest.raises(IndexError, match="out of bounds"):
            x[index]
        with pytest.raises(IndexError, match="out of bounds"):
            x[index] = 1
    assert not x.numpy().any() and x[None, ..., [-3, 2]].shape == (1, 2, 2)
    with pytest.raises(ValueError, match="label"):
        F.cross_entropy(x, on_gpu([0, 3]))


def test_of_repeated_writes_the_last_counts(cupy):
    y, v = on_gpu(np.zeros(3)), on_gpu([1.0, 2.0, 3.0], requires_grad=True)
    y[[0, 0, 2]] = v
    y.sum().backward()
    assert (y.numpy().tolist(), v.grad.tolist()) == ([2, 0, 3], [0, 1, 1])


@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 2)])
@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.solve(a, a)])
def test_a_singular_matrix_is_an_error_in_any_thread(cupy, function, shape):
    singular = on_gpu(np.zeros(shape))
    with ThreadPoolExecutor(1) as pool, pytest.raises(np.linalg.LinAlgError):
        pool.submit(function, singular).result()
    assert sys.modules["cupyx"].geterr()["linalg"] == "ignore"  # the user's own setting


@pytest.mark.parametrize("shapes", [((3, 2, 2), (2, 4)), ((3, 1, 2, 2), (4, 2, 1)), ((3, 2, 2), (2,))])
def test_solve_broadcasts_its_stacks(cupy, shapes):
    a, b = map(np.random.default_rng(0).random, shapes)
    np.testing.assert_allclose(np.linalg.solve(on_gpu(a), on_gpu(b)).numpy(), np.linalg.solve(a, b))


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
def test_a_nan_stays_in_its_own_windows(cupy, function):
    x, kernel = np.array([np.nan, 1, 2, 3]), np.array([1.0, 2.0])
    np.testing.assert_array_equal(function(on_gpu(x), kernel).numpy(), function(x, kernel))


@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv", "ive", "polygamma"])
def test_a_function_of_an_order_takes_either_argument_on_the_gpu(cupy, name):
    orders, x = np.array([1, 2]), np.array([0.5, 1.5])
    for args in [(on_gpu(orders), x), (orders, on_gpu(x))]:
        result = getattr(tn, name)(*args)
        assert result.device == "cuda"
        np.testing.assert_allclose(result.numpy(), getattr(scipy.special, name)(orders, x))


@pytest.mark.parametrize("name", ["arange", "empty", "eye", "full", "identity", "ones", "tri", "zeros"])
def test_like_a_tensor_makes_an_array_on_its_device(cupy, name):
    args = (3, 1.5) if name == "full" else (3,)
    made, expected = getattr(np, name)(*args, like=on_gpu([1.0])), getattr(np, name)(*args)
    assert isinstance(made, cupy.ndarray) and (made.shape, made.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize(
    "call",
    [
        "np.allclose(x, X)",
        "np.array_equal(x, x.data)",
        "np.isin(x, [1.0])",
        "np.digitize(x, [0.5, 1.5])",
        "np.count_nonzero(x, axis=0, keepdims=True)",
        "np.may_share_memory(x, x.T)",
        "np.extract(x > 0, X)",
        "np.searchsorted([0.5, 1.5], x)",
        "np.searchsorted(x[0], np.float32(0.5))",
        "np.where(True, x, 0)",
        "np.diag(x[0] > 0)",
        "np.diag(x[0].astype(np.int8))",
        "x.astype(int) @ x.astype(int).T",
    ],
)
def test_arguments_that_cupy_alone_would_refuse(cupy, call):
    X = np.arange(6.0).reshape(2, 3)
    actual, expected = (eval(call, {"np": np, "X": X, "x": x}) for x in (on_gpu(X), tn.Tensor(X)))
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)


def test_a_write_by_a_function_without_a_rule_is_refused(cupy):
    with pytest.raises(ValueError, match="read-only"):
        np.put(on_gpu([1.0, 2.0]), [0], 5)


@pytest.mark.parametrize("write", [lambda x: x.data.fill(7), lambda x: x.__setitem__(slice(None), 7)])
@pytest.mark.parametrize("start", [0, 1])
def test_saved_windows_do_not_change_with_their_tensor(cupy, write, start):
    x, k = on_gpu(np.arange(5.0)), on_gpu([1.0, 1.0], requires_grad=True)
    J = np.sum(sliding_window_view(x[start:] if start else x, 2) * k)
    write(x)
    J.backward()
    assert k.grad.tolist() == [6, 10 - start]


def test_overlapping_windows_are_not_updated_in_place(cupy):
    windows = sliding_window_view(on_gpu(np.arange(3.0)), 2).detach()
    windows[0, 1] = 7
    assert windows.tolist() == [[0, 7], [1, 2]]


def test_which_arrays_own_their_memory(cupy):
    x = cupy.ones((3, 4, 5)).transpose(1, 2, 0).copy(order="K")
    assert owns_gpu_memory(x)
    for share in (lambda x: x, lambda x: x[1:], lambda x: x.T):
        alias = cupy.lib.stride_tricks.as_strided(share(x), (2,), (8,))
        assert alias.base is None and not owns_gpu_memory(x) and not owns_gpu_memory(alias)
        del alias
        assert owns_gpu_memory(x)
    if cupy is not stand_in:
        borrowed = cupy.cuda.UnownedMemory(x.data.ptr, x.nbytes, x, device_id=0)
        alias = cupy.ndarray(x.size, x.dtype, cupy.cuda.MemoryPointer(borrowed, 0))
        del borrowed
        assert not owns_gpu_memory(alias)


def test_the_gradient_is_at_the_values_that_the_forward_pass_saw(cupy):
    w, X = on_gpu(np.ones(3000), requires_grad=True), cupy.ones(3000)
    J = np.sum(w * w * X)
    X[:] = 5
    w.data *= 7
    J.backward()
    assert set(w.grad.tolist()) == {2}


def test_slices_masks_and_a_users_op(cupy):
    @tn.op(x=lambda g, out: g * (1 - np.exp(-out)))
    def softplus(x):
        return np.logaddexp(0, x)

    def cost(x):
        y = x * 1
        row = y[0]
        row += x[1]
        y[1, 1:] = [4.0, 9.0]
        return np.sum(np.where(y > 0, np.sqrt(y), softplus(y))) + y[y > 1].sum()

    x = np.array([[-3.0, 0.5, 2.0], [1.0, 1.0, 1.0]])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(tn.grad(cost)(tn.to(x, "cuda")).get(), tn.grad(cost)(x))


def test_an_unknown_device_is_named():
    with pytest.raises(ValueError, match=r"not 'cuda:1'.*CUDA_VISIBLE_DEVICES"):
        tn.Tensor(1.0).to("cuda:1")


def test_without_cupy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match='pip install "cupy-cuda12x'):
        tn.Tensor(1.0).to("cuda")


def test_without_a_gpu_the_error_gives_the_cause(monkeypatch):
    def no_driver():
        raise stand_in.cuda.runtime.CUDARuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setattr(stand_in.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(RuntimeError, match=r"no GPU \(cudaErrorInsufficientDriver\).*nvidia-smi"):
        tn.Tensor(1.0).to("cuda")
