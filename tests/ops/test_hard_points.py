"""NumPy's wider functions where the usual formulas fail, and on input that they must refuse."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives


def slope(f, x):
    return tn.grad(lambda x: np.sum(f(x)))(np.array(x, float))


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
        (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
        (lambda x: np.linalg.norm(x, axis=1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
        (lambda x: np.linalg.norm(x, np.inf), [1, -3, 3], [0, -0.5, 0.5]),
        (lambda x: np.hypot(x, 0.0), [0, -2], [0, -1]),
        (lambda x: np.einsum("ii", x), np.ones((3, 3)), np.eye(3)),
        (np.cumprod, [2, 0, 3], [1, 8, 0]),
        (np.cumprod, [0, 0, 3], [1, 0, 0]),
        (lambda x: np.cumprod(x)[1], [1e-200, 1e-200], [1e-200, 1e-200]),
        (np.sinc, [0, 1e-9], [0, -(np.pi**2) / 3 * 1e-9]),
        (lambda a: scipy.special.xlogy([0, 1], a), [0, 0.5], [0, 2]),
        (lambda a: scipy.special.xlog1py([0, 1], -a), [1, 0.5], [0, -2]),
        (lambda a: scipy.special.rel_entr([0, 1], a), [0, 0.5], [0, -2]),
        (scipy.special.log_ndtr, [-1e4], [1e4 + 1e-4]),
        (scipy.special.j1, [0], [0.5]),
        (np.arcsinh, [1e200], [1e-200]),
        (lambda x: np.fmax(x, [1, np.nan, np.nan]), [np.nan, 2, 0], [0, 1, 1]),
        (np.nanmean, [1, np.nan, 3], [0.5, 0, 0.5]),
        (np.nanstd, [1, np.nan, 3], [-0.5, 0, 0.5]),
        (lambda x: np.nansum(np.nanmean(x, 1)), [[np.nan, np.nan], [1, 2]], [[0, 0], [0.5, 0.5]]),
        (np.median, [5, 1, 4, 2], [0, 0, 0.5, 0.5]),
        (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (np.linalg.det, np.zeros((3, 3)), np.zeros((3, 3))),
        (np.linalg.eigvalsh, np.eye(3), np.eye(3)),
        (lambda x: np.linalg.eigh(x).eigenvalues ** 2, np.eye(3), 2 * np.eye(3)),
        (lambda x: np.linalg.svd(x).S, np.eye(3), np.eye(3)),
        (lambda x: np.linalg.pinv(x, 1e-6), np.eye(2), -np.ones((2, 2))),
    ],
)
def test_gradient(f, x, expected):
    assert_allclose(slope(f, x), expected, rtol=1e-9, atol=1e-15 * np.max(np.abs(expected)))


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
def test_the_determinant_has_a_hessian_at_any_rank(rank):
    def leibniz(a):
        terms = [(np.linalg.det(np.eye(3)[list(p)]), p) for p in itertools.permutations(range(3))]
        return sum(sign * a[0, p[0]] * a[1, p[1]] * a[2, p[2]] for sign, p in terms)

    a = (
        np.array([[1.0, 2, 3], [0, 1, 5], [2, 2, 1]])[:, :rank]
        @ np.array([[1.0, 0, 2], [3, 1, 1], [0, 1, 4]])[:rank]
    )
    assert_allclose(tn.hessian(np.linalg.det)(a), tn.hessian(leibniz)(a), atol=1e-10)


@pytest.mark.parametrize(
    "outer", [np.square, lambda r: r * r, np.cos, lambda r: r**3, lambda r: np.exp(-(r**2))]
)
def test_a_smooth_function_of_the_norm_has_its_hessian_at_zero(outer):
    def cost(x):
        return np.linalg.norm(x[0] + 2) * np.sum(outer(np.linalg.norm(x, axis=1)))

    x = np.array([[0.0, 0], [3, 4], [0, 0]])
    assert_allclose(tn.hessian(cost)(x), tn.hessian(cost)(x + 1e-7), atol=1e-4)
    curvature = tn.hvp(lambda x: outer(np.linalg.norm(x)), np.zeros(2), np.ones(2))
    assert_allclose(curvature, tn.grad(tn.grad(outer))(0.0))


def test_cumprod_has_higher_derivatives_at_zeros():
    assert_derivatives(np.cumprod, [np.array([2.0, 0, 3, 0, 1.5, 2])], np.random.default_rng(0), order=3)


def test_arbitrary_vectors_give_nan_and_never_a_wrong_number():
    def matrix_exp(a):
        values, vectors = np.linalg.eigh(a)
        return vectors * np.exp(values) @ vectors.T

    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
    for equal_values in (np.eye(3), turn @ np.diag([1.0, 1, 2]) @ turn.T):
        assert np.isnan(slope(matrix_exp, equal_values)).any()
    tall = np.random.default_rng(0).normal(size=(4, 2))
    assert np.isnan(slope(lambda a: np.linalg.svd(a).U[:, 3], tall)).all()


def test_leading_components_of_a_low_rank_covariance_have_a_gradient():
    def leading(x):
        vector = np.linalg.eigh(np.cov(x)).eigenvectors[:, -1]
        return np.outer(vector, vector)

    rng = np.random.default_rng(0)
    assert_derivatives(leading, [rng.normal(size=(6, 3))], rng, order=1)


@pytest.mark.parametrize(
    "move",
    [
        *(np.flip, np.diag, np.tril, np.sort),
        lambda x: np.tile(x, 2),
        lambda x: np.repeat(x, 2),
        lambda x: np.roll(x, 1),
        lambda x: np.pad(x, 1, "edge"),
        lambda x: np.insert(x, 1, 2.0),
        lambda x: np.take(x, [0, 1, 1]),
    ],
)
def test_the_branch_not_taken_adds_nothing_through_a_rearrangement(move):
    def f(x):
        with np.errstate(invalid="ignore"):
            moved = move(np.sqrt(x))
        return np.where(np.isnan(moved), 0, moved)

    gradient = slope(f, [-1, 4])
    assert gradient[0] == 0 and np.isfinite(gradient[1])


@st.composite
def einsums(draw):
    sizes = {letter: draw(st.integers(0, 3)) or draw(st.integers(0, 3)) for letter in "abcZ"}
    inputs = draw(st.lists(st.text("abcZ", max_size=3), min_size=1, max_size=4))
    stacks = draw(arrays.mutually_broadcastable_shapes(num_shapes=len(inputs), max_dims=2, max_side=2))
    shapes = [(*stack, *map(sizes.get, x)) for stack, x in zip(stacks.input_shapes, inputs, strict=True)]
    output = draw(st.permutations(sorted(set("".join(inputs)))))[: draw(st.integers(0, 4))]
    return ",".join("..." + x for x in inputs) + draw(
        st.sampled_from(["", f"->{''.join(output)}..."])
    ), shapes


@given(st.lists(einsums(), min_size=5, max_size=5))
def test_any_einsum(cases):
    rng = np.random.default_rng(0)
    for subscripts, shapes in cases:
        xs = [rng.normal(size=shape) for shape in shapes]
        result = np.einsum(subscripts, *map(tn.Tensor, xs))
        assert_allclose(result.numpy(), np.einsum(subscripts, *xs), atol=1e-12, strict=True)
        assert_derivatives(lambda *xs, subscripts=subscripts: np.einsum(subscripts, *xs), xs, rng, order=1)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_scans_of_many_lines_at_once(axis):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.9, 1.1, (5, 7, 300))
    for scan in (np.cumsum, np.cumprod):
        assert_array_equal(scan(tn.Tensor(x), axis).numpy(), scan(x, axis))
        assert_derivatives(lambda x, scan=scan: scan(x, axis), [x], rng, order=1)


def test_writes_go_through_views():
    x = tn.zeros((2, 2))
    np.split(x, 2)[1][...] = 1
    np.fliplr(x)[:, 0] += 2
    np.einsum("ii->i", x)[...] += 4
    assert_array_equal(x.numpy(), [[4, 2], [1, 7]])
    with pytest.raises(ValueError, match="read-only"):
        np.diagonal(x)[0] = 1


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda A: np.pad(A, 1, "reflect", reflect_type="odd"), TypeError, "reflect_type"),
        (lambda A: np.pad(A, 1, "linear_ramp"), ValueError, "mode must be one of"),
        (lambda A: np.pad(A, -1), ValueError, "0 or more"),
        (lambda A: np.nansum(A, where=A > 0), TypeError, "where"),
        (lambda A: np.arctan(A, where=A > 0), TypeError, "where"),
        (lambda A: np.quantile(A, 0.5, weights=A), TypeError, "weights"),
        (lambda A: np.quantile(A, A[0, 0] / 9), TypeError, "gradient"),
        (lambda A: np.linalg.svd(A, hermitian=True), TypeError, "hermitian"),
        (lambda A: A.cumsum(dim=0), TypeError, "axis="),
        (lambda A: np.einsum("ij,jk", A, A), ValueError, r"j has both size 3 and size 2"),
        (lambda A: np.einsum("ijk", A), ValueError, r"\(2, 3\)"),
        (lambda A: np.einsum("ii", A), ValueError, r"\(2, 3\)"),
        (lambda A: np.tensordot(A, A[:1], 2), ValueError, "do not match"),
        (lambda A: np.split(A, 2, axis=1), ValueError, "array_split"),
        (lambda A: np.insert(A, 3, 1, axis=0), IndexError, "size 2"),
        (lambda A: np.take_along_axis(A, np.array([[3], [0]]), 1), IndexError, "size 3"),
        (lambda A: np.take_along_axis(A, np.array([0, 1]), 1), IndexError, "as many axes"),
        (lambda A: np.delete(A, 3, axis=0), IndexError, "out of"),
        (lambda A: np.insert(tn.Tensor([1, 2]), 0, A[0]), TypeError, "round"),
        (lambda A: np.average(A, weights=[1, 2]), ValueError, "Weights"),
        (lambda A: np.linalg.norm(A, 3), ValueError, "nuc"),
        (lambda A: np.linalg.inv(A[:, :2] * 0), np.linalg.LinAlgError, "Singular"),
        (lambda A: np.linalg.qr(A.T, "complete"), ValueError, "reduced"),
        (lambda A: np.linalg.eig(A[:, :2] * [[0, 1], [-1, 0]]), TypeError, "complex"),
        (lambda A: scipy.special.gammainc(A, 1.0), TypeError, "no rule for a"),
        (np.fft.fft, TypeError, "no gradient rule"),
        (np.unique, TypeError, "no gradient rule"),
    ],
)
def test_refusal(f, error, words):
    with pytest.raises(error, match=words):
        f(tn.Tensor([[1.0, 2, 3], [4, 5, 6]], requires_grad=True))


def test_loading_every_op_leaves_scipy_unloaded():
    script = "import sys, tinygrad_nn; tinygrad_nn.ops.load_all(); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("order", [-2, -1, -0.5, 0.5])
def test_a_norm_below_order_one_has_slope_zero_at_a_zero_entry(order):
    norm = tn.value_and_grad(lambda x: np.linalg.norm(x, order))
    assert [part.tolist() for part in norm(np.zeros(3))] == [0, [0, 0, 0]]
    wanted = [0, [0, 0]] if order < 0 else [4, [0, -1]]
    assert [part.tolist() for part in norm(np.array([0.0, -4.0]))] == wanted


@pytest.mark.parametrize("size", [np.float32(1e25), np.float32(1e-25), np.float16(500)])
def test_the_slope_of_arctan2_where_the_squares_leave_the_range(size):
    slopes = tn.grad(np.arctan2, (0, 1))(size, size)
    assert [float(slope) * float(size) for slope in slopes] == pytest.approx([0.5, -0.5], 1e-3)
