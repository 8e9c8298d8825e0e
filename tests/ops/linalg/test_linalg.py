"""Norms, systems and factorisations: their options, their large routes, and their degenerate points."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives, parts
from tests.ops.test_products import draw

LinAlgError = np.linalg.LinAlgError


def matrix(shape):
    """Matrices of full rank, with their singular values and eigenvalues well apart."""
    (x,) = draw(shape)
    m, n = x.shape[-2:]
    return x / (4 * max(m, n)) + np.eye(m, n) * np.arange(1, n + 1)


def calls_to(routine, monkeypatch):
    """A list that grows with each call of this function of np.linalg."""
    calls, original = [], getattr(np.linalg, routine)

    def counted(*args, **kwargs):
        calls.append(routine)
        return original(*args, **kwargs)

    monkeypatch.setattr(np.linalg, routine, counted)
    return calls


def assert_like_numpy(name, xs, order=1, **options):
    def ours(*xs):
        return getattr(tn.linalg, name)(*xs, **options)

    expected = parts(getattr(np.linalg, name)(*xs, **options))
    for tracked in (False, True):
        results = parts(ours(*[tn.Tensor(x, requires_grad=tracked) for x in xs]))
        for result, wanted in zip(results, expected, strict=True):
            values = result.numpy() if isinstance(result, tn.Tensor) else result
            assert np.shape(values) == np.shape(wanted)
            np.testing.assert_allclose(values, wanted, rtol=1e-9, atol=1e-9)
    assert_derivatives(ours, xs, np.random.default_rng(0), order)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, -2, 2, (0, 2)])
@pytest.mark.parametrize("ord", [2, 0, 1, -1, 3, 0.5, np.inf, -np.inf])
def test_vector_norm(ord, axis, keepdims):
    assert_like_numpy("vector_norm", draw("2x3x4"), ord=ord, axis=axis, keepdims=keepdims)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("ord", [None, "fro", "f", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norm(ord, keepdims):
    assert_like_numpy("matrix_norm", draw("2x3x4"), ord=ord, keepdims=keepdims)
    assert_like_numpy("norm", draw("2x3x4"), ord=ord, axis=(2, 0), keepdims=keepdims)


@pytest.mark.parametrize("name", ["norm", "vector_norm", "matrix_norm"])
def test_a_norm_is_euclidean_by_default_and_takes_whole_numbers(name):
    assert_like_numpy(name, draw("2x3x4"))
    assert getattr(tn.linalg, name)([[2, 1], [2, 4]]) == 5


@pytest.mark.parametrize("shape, axis", [("30000x3", 1), ("300x300", -1), ("300x300", 0)])
def test_the_lengths_of_many_vectors(shape, axis):
    assert_like_numpy("norm", draw(shape), axis=axis)


@pytest.mark.parametrize("ord", [1, 2, 3, 1.5, np.inf])
def test_a_norm_is_zero_and_flat_at_the_zero_vector(ord):
    value, gradient = tn.value_and_grad(lambda x: np.linalg.norm(x, ord))(np.zeros(2))
    assert (value, gradient.tolist()) == (0, [0, 0])


def test_a_squared_norm_has_its_hessian_in_rows_that_are_zero_and_rows_that_are_not():
    x, weights = np.array([[0.0, 0.0], [3.0, 4.0], [0.0, 0.0], [1.0, 0.0]]), np.array([1.0, 2.0, 3.0, 0.0])
    hessian = tn.hessian(lambda x: np.linalg.norm(x, axis=1) ** 2 @ weights)(x)
    np.testing.assert_allclose(hessian.reshape(8, 8), np.diag(2 * weights.repeat(2)), atol=1e-12)


def test_the_hessian_of_a_norms_error_where_that_is_zero_and_where_the_norm_is():
    def error(x):
        return np.sum((np.linalg.norm(x, axis=1) - [5, 0]) ** 2)

    hessian = tn.hessian(error)(np.array([[3.0, 4.0], [0.0, 0.0]]))
    np.testing.assert_allclose(hessian[0, :, 0], 2 * np.outer([0.6, 0.8], [0.6, 0.8]))
    np.testing.assert_allclose(hessian[1, :, 1], 2 * np.eye(2))


@pytest.mark.parametrize("p", [None, 2, -2, 1, -np.inf, "fro"])
def test_cond(p):
    assert_like_numpy("cond", [matrix("2x3x3")], p=p)


@pytest.mark.parametrize(
    "a, b",
    [
        ("3x3", "4x5x3x2"),
        ("3x3", "0x3x2"),
        ("4x1x3x3", "5x3x2"),
        ("4x3x3", "3x2"),
        ("4x3x3", "3"),
        ("4x3x3", "5x1x3x2"),
        ("17x17x17", "17x2"),
        ("70x70", "70x70x1"),
        ("70x70", "70"),
        ("70x70", "2x70x3"),
        ("500x3x3", "500x3x2"),
        ("500x3x3", "3x2"),
    ],
)
def test_solve(a, b):
    assert_like_numpy("solve", [matrix(a), *draw(b)], order=2)


@pytest.mark.parametrize("name", ["cholesky", "qr", "inv", "eigh"])
@pytest.mark.parametrize("shape", ["131x131", "2x65x65"])
def test_large_factorisations(name, shape):
    assert_like_numpy(name, [matrix(shape)])


@pytest.mark.parametrize(
    "name, shape, options",
    [
        ("cholesky", "2x3x3", {}),
        ("cholesky", "2x3x3", {"upper": True}),
        ("qr", "2x3x5", {}),
        ("qr", "2x5x3", {}),
        ("qr", "3x4", {"mode": "complete"}),
        ("qr", "3x3", {"mode": "complete"}),
        ("qr", "3x5", {"mode": "r"}),
        ("eigh", "2x3x3", {}),
        ("eigh", "3x3", {"UPLO": "u"}),
        ("eigvalsh", "2x3x3", {}),
        ("eigvalsh", "3x3", {"UPLO": "U"}),
        ("eig", "2x3x3", {}),
        ("eigvals", "2x3x3", {}),
        ("svd", "2x4x3", {}),
        ("svd", "2x3x4", {}),
        ("svd", "2x5x3", {"full_matrices": False}),
        ("svd", "2x3x5", {"full_matrices": False}),
        ("svd", "2x3x5", {"compute_uv": False}),
        ("svdvals", "2x5x3", {}),
        ("pinv", "2x5x3", {}),
        ("pinv", "2x3x5", {"rcond": 0.5}),
        ("pinv", "2x3x5", {"rtol": 0.5}),
        ("det", "2x4x4", {}),
        ("slogdet", "2x3x3", {}),
    ],
)
def test_options(name, shape, options):
    assert_like_numpy(name, [matrix(shape)], order=2, **options)


@pytest.mark.parametrize("name", ["inv", "det", "cholesky", "qr", "eigh", "svd", "svdvals", "pinv"])
@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2)])
def test_empty_matrices(name, shape):
    x = tn.Tensor(np.zeros(shape), requires_grad=True)
    results, expected = (parts(getattr(np.linalg, name)(a)) for a in (x, np.zeros(shape)))
    assert [result.shape for result in results] == [wanted.shape for wanted in expected]
    sum(result.sum() for result in results).backward()
    assert x.grad.shape == shape


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_determinant_is_smooth_at_every_rank(rank, sign):
    x = sign * draw("2x3x3")[0] * (np.arange(3) < rank)
    assert_derivatives(tn.linalg.det, [x], np.random.default_rng(0), order=3)


def test_cofactors_outlast_a_determinant_that_underflows():
    np.testing.assert_allclose(tn.grad(np.linalg.det)(np.diag([2e-200, 3e-200])), np.diag([3e-200, 2e-200]))


def lstsq_case(rank, rows, b):
    left, right, b = draw(f"{rows}x{rank} {rank}x3 {b}")
    return left @ right, b


@pytest.mark.parametrize("rcond", [None, 0.6])
@pytest.mark.parametrize(
    "rank, rows, b", [(3, 5, "5"), (3, 5, "5x2"), (3, 3, "3"), (2, 5, "5"), (2, 2, "2x4")]
)
def test_lstsq(rank, rows, b, rcond):
    a, b = lstsq_case(rank, rows, b)
    for ours, theirs in zip(tn.linalg.lstsq(a, b, rcond), np.linalg.lstsq(a, b, rcond), strict=True):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


@pytest.mark.parametrize(
    "rcond, small, rank",
    [(None, 1e-15, 1), (None, 3e-15, 2), (-1, 3e-16, 2), (-1, 1e-16, 1), (0, 1e-30, 2), (0, 0, 1)],
)
def test_the_rank_of_lstsq_goes_by_rounding_unless_told(rcond, small, rank):
    a = 8 * np.eye(10, 2) * [1, small]
    x, _, found, _ = tn.linalg.lstsq(a, a.sum(1), rcond)
    assert found == rank
    np.testing.assert_allclose(x, [1, rank - 1])


@pytest.mark.parametrize("small, inverse", [(1.5e-15, 1 / 1.5e-15), (1e-15, 0), (0, 0)])
def test_pinv_cuts_off_at_numpys_default(small, inverse):
    np.testing.assert_allclose(tn.linalg.pinv(np.diag([4, 4 * small])), np.diag([1, inverse]) / 4)


@pytest.mark.parametrize("rcond", [None, 1e-6])
def test_pinv_has_a_gradient_among_matrices_of_one_rank(rcond):
    def of_factors(left, right):
        return np.linalg.pinv(left @ right * 1e3, rcond or 1e-13) * 1e3

    assert_derivatives(of_factors, draw("5x2 2x4"), np.random.default_rng(0))


@pytest.mark.parametrize("rcond", [None, 1e-3])
def test_pinv_has_a_gradient_where_singular_values_are_equal(rcond):
    gradient = tn.grad(lambda a: np.linalg.pinv(a, rcond)[0, 1])(2 * np.eye(2))
    np.testing.assert_allclose(gradient, [[0, -0.25], [0, 0]], atol=1e-15)


@pytest.mark.parametrize("rcond", [0.5, 0.6])
def test_a_singular_value_that_is_cut_off_still_turns_the_vector_that_is_kept(rcond):
    gradient = tn.grad(lambda a: np.linalg.pinv(a, rcond)[0, 1])(np.diag([2.0, 1.0]))
    np.testing.assert_allclose(gradient, [[0, 1 / 6], [1 / 3, 0]], atol=1e-15)


@pytest.mark.parametrize("name", ["eigh", "eig", "svd"])
@pytest.mark.parametrize("scale", [1e-20, 1e20])
@pytest.mark.parametrize("gap, is_defined", [(0, False), (1e-15, False), (1e-12, True)])
def test_vectors_whose_values_are_equal_to_rounding_have_no_gradient(name, scale, gap, is_defined):
    def cost(a):
        return getattr(np.linalg, name)(a)[0 if name == "svd" else 1][0].sum()

    assert np.isfinite(tn.grad(cost)(scale * np.diag([1, 1 + gap]))).all() == is_defined


def test_close_values_do_no_harm_to_the_vector_of_another():
    gradient = tn.grad(lambda a: abs(np.linalg.eigh(a)[1][:, 2].sum()))(np.diag([1, 1 + 1e-15, 3]))
    np.testing.assert_allclose(gradient, [[0, 0, 0], [0, 0, 0], [0.5, 0.5, 0]], atol=1e-12)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_spare_singular_vectors_have_a_gradient_only_as_a_space(scale):
    def of_the_space(a):
        spare = np.linalg.svd(a).U[..., 2:]
        return spare @ spare.mT

    a = matrix("2x4x2")
    assert_derivatives(of_the_space, [a], np.random.default_rng(0))
    assert np.isfinite(tn.grad(lambda a: scale * of_the_space(a).sum())(a)).all()
    gradient = tn.grad(lambda a: scale * np.linalg.svd(a).U[0, :, 2].sum())(a)
    assert np.isnan(gradient[0]).all() and not gradient[1].any()


@pytest.mark.parametrize(
    "name, routine",
    [
        ("eigvalsh", "eigh"),
        ("eig", "eig"),
        ("svdvals", "svd"),
        ("svd", "svd"),
        ("pinv", "svd"),
        ("det", "det"),
    ],
)
def test_a_matrix_is_factorised_once_for_value_and_gradient(name, routine, monkeypatch):
    calls = calls_to(routine, monkeypatch)
    x = tn.Tensor(matrix("3x3"), requires_grad=True)
    sum(part.sum() for part in parts(getattr(tn.linalg, name)(x))).backward()
    assert len(calls) == 1


@pytest.mark.parametrize(
    "call, shapes, error, message",
    [
        (lambda x: np.linalg.norm(x, "fro"), "3", ValueError, "norm of matrices"),
        (lambda x: np.linalg.norm(x, 3), "2x2", ValueError, "norms of a matrix"),
        (lambda x: np.linalg.norm(x, 1), "2x2x2", ValueError, "one axis or two, not 3"),
        (np.linalg.solve, "4x3x3 4x3", ValueError, r"\(4, 3, 3\) and \(4, 3\).*None"),
        (np.linalg.solve, "3x3 2", ValueError, r"\(3, 3\) and \(2,\)"),
        (np.linalg.solve, "3 4", LinAlgError, "two-dimensional"),
        (np.linalg.solve, "80x70 80", ValueError, r"\(80, 70\)"),
        (np.linalg.solve, "80x70 70", LinAlgError, "square"),
        (lambda x: np.linalg.qr(x, "complete"), "3x2", ValueError, "'complete'"),
        (lambda x: np.linalg.qr(x, "raw"), "2x2", ValueError, "'raw'"),
        (lambda x: np.linalg.eigh(x, "X"), "2x2", ValueError, "UPLO"),
        (lambda x: np.linalg.eigvalsh(x, "X"), "2x2", ValueError, "UPLO"),
        (lambda x: np.linalg.eig(x - x.T), "2x2", TypeError, "complex eigenvalues"),
        (np.linalg.qr, "3", LinAlgError, r"shape \(3,\)"),
        (np.linalg.svd, "3", LinAlgError, r"shape \(3,\)"),
        (np.linalg.lstsq, "3x2 4", LinAlgError, "b with as many rows"),
        (np.linalg.lstsq, "3x3x2 3", LinAlgError, "b with as many rows"),
        (np.linalg.lstsq, "3x2 3x3x3", LinAlgError, "b with as many rows"),
    ],
)
def test_bad_input(call, shapes, error, message):
    with pytest.raises(error, match=message):
        call(*[tn.Tensor(x, requires_grad=True) for x in draw(shapes)])


def test_the_two_sides_of_least_squares_use_one_factorisation(monkeypatch):
    calls = calls_to("svd", monkeypatch)
    a, b = (tn.Tensor(x, requires_grad=True) for x in (matrix("70x70"), np.ones(70)))
    tn.linalg.lstsq(a, b)[0].sum().backward()
    assert len(calls) == 1


def test_a_power_of_a_norm_with_no_hessian_at_zero_still_has_its_gradient_there():
    gradient = tn.grad(lambda x: np.linalg.norm(x) ** 1.5)(tn.Tensor([0.0, 0.0], requires_grad=True))
    assert gradient.numpy().tolist() == [0, 0]
