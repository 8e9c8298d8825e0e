"""Products: each route that a shape can take gives NumPy's value and the plain formula's gradient."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives
from tinygrad_nn.nn import functional as F
from tinygrad_nn.ops.linalg.chains import cheapest_cut


def draw(shapes, dtype=float):
    """Arrays whose shapes are written as "2x3 3"."""
    rng = np.random.default_rng(0)
    return [rng.normal(size=tuple(map(int, shape.split("x")))).astype(dtype) for shape in shapes.split()]


def assert_like_numpy(ours, theirs, xs, order=1):
    result = ours(*[tn.Tensor(x, requires_grad=True) for x in xs]).numpy()
    np.testing.assert_allclose(result, theirs(*xs), rtol=1e-10, atol=1e-10, strict=True)
    assert_derivatives(ours, xs, np.random.default_rng(1), order)


SMALL = ["2x3 4x3x5", "4x2x3 1x3x5", "1x2x3 4x3x5", "2x3 1x3x5", "1x1x2x3 4x3x5", "4x2x3 1x1x3x5", "3 4x3x5"]
SMALL += ["4x1x2x3 6x3x5", "6x2x3 4x1x3x5", "4x6x2x3 6x3x5", "2x3 4x6x3x1", "4x2x1 4x1x5", "4x2x3 3", "3 3"]
SMALL += ["2x1 1x3", "1x2x3 1x3x5", "4x1x6x2x3 4x5x1x3x2", "1x1 1x1", "4x6x2x3 3x5", "1x3 3x1"]
SMALL += ["3 2x4x3x5", "2x4x5x3 3"]
EMPTY = ["2x0 0x3", "4x2x0 0x3", "0x2x3 3x5", "2x3 0x3x5", "4x2x3 3x0", "2x0 4x0x3", "4x2x0 0", "4x0x3 4x3x2"]
LARGE = ["300x1 1x200", "300x200 200", "300 300x200", "20x30x100 100", "30 20x30x100", "20x30 200x30x2"]
LARGE += ["1x20x30 200x30x1", "1x1x20x30 200x30x1", "20x30 9x30x20", "100x30x1 100x1x20", "3x70x1 1x1x300"]
LARGE += [
    "50x20x3 50x3x20",
    "2x20x30 100x2x30x2",
    "2000x20 20x10",
    "9000x2 2x2",
    "30 2x40x30x5",
    "4000x2x3 4000x3x4",
    "70x1x3x3 70x70x3x2",
    "2x9000 9000x1",
]


@pytest.mark.parametrize("shapes", SMALL + EMPTY + LARGE)
def test_matmul(shapes):
    xs = draw(shapes)
    assert_like_numpy(tn.matmul, np.matmul, xs, 1 if shapes in LARGE else 2)
    single = tn.matmul(*draw(shapes, np.float32))
    assert single.dtype == np.float32 and single.flags.c_contiguous


@pytest.mark.parametrize(
    "shapes",
    [
        "2x3 2x3",
        "2x1 2x3",
        "2x3 1x3",
        "4x2x3 2x3",
        "4x2x3 5x3x2",
        "3 4",
        "90x30x1 90x30x20",
        "4000x3x3 4001x3x3",
    ],
)
def test_a_mismatch_names_both_shapes(shapes):
    x, y = draw(shapes)
    with pytest.raises(ValueError, match=r"\.T missing") as caught:
        tn.Tensor(x) @ y
    assert f"{x.shape} and {y.shape}" in str(caught.value)


@pytest.mark.parametrize("scalar", [2.0, np.float64(2), np.array(2.0)])
def test_a_scalar_is_no_factor(scalar):
    for x in draw("2x2 2x2x2x2x2"):
        for pair in [(tn.Tensor(x), scalar), (scalar, tn.Tensor(x))]:
            with pytest.raises(ValueError, match=r"write \*"):
                tn.matmul(*pair)


@pytest.mark.parametrize(
    "f, shapes",
    [
        (tn.matmul, "100x100 300x100x1"),
        (tn.matmul, "1x100x100 300x100x2"),
        (tn.matmul, "300x1x100 1x100x100"),
        (tn.matmul, "300x1x100 100x100"),
        (tn.matvec, "100x100 300x100"),
        (tn.vecdot, "300x1x100 100x100"),
        (np.linalg.solve, "100x100 300x100x1"),
        (lambda *xs: np.einsum("bi,ij,bj->b", *xs), "300x100 100x100 300x100"),
        (lambda *xs: np.einsum("i,j,i,j", *xs), "2000 2000 2000 2000"),
        (lambda *xs: np.einsum("i,j,j->i", *xs), "2000 2000 2000"),
        (lambda *xs: np.einsum("i,j->", *xs), "2000 2000"),
        (lambda *xs: np.linalg.multi_dot(xs), "2000x1 1x2000 2000"),
        (lambda *xs: np.linalg.multi_dot(xs), "2000 2000x1 1x2000"),
        (np.linalg.pinv, "2000x2"),
        (np.linalg.pinv, "2x2000"),
        (np.linalg.svdvals, "2000x2"),
    ],
)
def test_memory_stays_near_that_of_the_operands(f, shapes):
    """The plain formula for each of these, or for its gradient, would make 24 MB or more."""
    xs = [tn.Tensor(x, requires_grad=True) for x in draw(shapes)]
    f(*xs).sum().backward()  # what loads on first use is not counted
    tracemalloc.start()
    try:
        f(*xs).sum().backward()
        assert tracemalloc.get_traced_memory()[1] < 6e6
    finally:
        tracemalloc.stop()


def test_the_gradient_of_a_transposed_weight_is_laid_out_as_the_weight():
    x, w = (tn.Tensor(x, requires_grad=True) for x in draw("5x60 70x60"))
    (x @ w.T).sum().backward()
    assert w.grad.flags.c_contiguous
    np.testing.assert_allclose(w.grad, np.tile(x.data.sum(0), (70, 1)))


@pytest.mark.parametrize(
    "shapes",
    [
        "3 2x3 2",
        "4x5x3 2x3 2",
        "4x0 2x0 2",
        "4x5x0 2x0 2",
        "4000x20 10x20 10",
        "40x100x20 10x20 10",
        "60000 2x60000 2",
    ],
)
def test_linear(shapes):
    assert_like_numpy(F.linear, lambda x, w, b: x @ w.T + b, draw(shapes))
    assert_like_numpy(F.linear, lambda x, w: x @ w.T, draw(shapes)[:2])


@pytest.mark.parametrize("rows", [2, 6000])
@pytest.mark.parametrize("wide", range(3))
def test_linear_promotes_to_its_widest_input(rows, wide):
    x, w, b = xs = [x.astype("fd"[i == wide]) for i, x in enumerate(draw(f"{rows}x20 10x20 10"))]
    np.testing.assert_allclose(F.linear(*xs), x @ w.T + b, atol=1e-5, strict=True)


@pytest.mark.parametrize("shapes", ["4x3 2x4 2", "4x3 3 2", "4x3 1x2x3 2", "4x3 2x3 1", "4x3 2x3 1x2"])
def test_linear_refuses_shapes_that_do_not_fit(shapes):
    with pytest.raises(ValueError, match=r"needs a (weight of shape|bias of shape \(2,\))"):
        F.linear(*draw(shapes))


CALLS = {
    "dot": ["2x3 4x3x5", "2x0 4x0x5", "6x2x3 4x7x3x5", "3 4x3x5", "4x2x3 3"],
    "inner": ["2x3 4x5x3"],
    "vecdot": ["4x3 4x3", "4x1x3 5x3", "30000x3 30000x3", "300x300 300x300", "4x0 4x0", "3 3", "3 4x3"],
    "kron": ["2x3 4x5", "3 2x4x5", "2x3x2 4", "0x2 3x2", "20x30 10x10"],
    "cross": ["3 4x3", "4x1x3 5x3", "30000x3 30000x3", "30000x3 3", "3 30000x3"],
    "outer": ["300 200", "2x3 4"],
}


@pytest.mark.filterwarnings("ignore:numpy.dot received arrays:DeprecationWarning")
@pytest.mark.parametrize("name, shapes", [(name, shapes) for name in CALLS for shapes in CALLS[name]])
def test_numpys_other_products(name, shapes):
    assert_like_numpy(getattr(tn, name), getattr(np, name), draw(shapes))


@pytest.mark.parametrize("name", ["dot", "inner"])
def test_a_scalar_on_either_side_multiplies(name):
    for pair in [(tn.Tensor([1.0, 2.0]), 3), (3, tn.Tensor([1.0, 2.0]))]:
        assert getattr(tn, name)(*pair).tolist() == [3, 6]


def test_cross_reads_two_entries_as_a_vector_in_the_plane():
    x, y = draw("5x4x3 4x3")
    flat_x, flat_y = x * [1, 1, 0], y * [1, 1, 0]
    np.testing.assert_allclose(tn.cross(tn.Tensor(x[..., :2]), y).numpy(), np.cross(flat_x, y))
    np.testing.assert_allclose(tn.cross(x, tn.Tensor(y[:, :2])).numpy(), np.cross(x, flat_y))
    np.testing.assert_allclose(tn.cross(x[..., :2], y[:, :2]), np.cross(x, y)[..., 2])


@pytest.mark.parametrize("axes", [{}, {"axisa": 1}, {"axisb": 0}, {"axisc": 1}, {"axis": 1}])
def test_cross_along_other_axes(axes):
    x, y = draw("3x3x3 3x3x3")
    np.testing.assert_allclose(tn.cross(x, y, **axes), np.cross(x, y, **axes))


@pytest.mark.parametrize(
    "subscripts, shapes",
    [
        ("bi,bj->jbi", "2x3 2x4"),
        ("ij,ij->j", "2x3 2x3"),
        ("ij,ji->i", "2x3 3x2"),
        ("bij,bji->b", "2x3x4 2x4x3"),
        ("bcij,cbij->cb", "2x5x3x4 5x2x3x4"),
        ("j,ij->ij", "3 2x3"),
        ("ij,i->ji", "2x3 2"),
        ("ij,ji->ij", "2x3 3x2"),
        ("ij,jk", "2x1 3x4"),
        ("ij,jk", "2x3 1x4"),
        ("ij,jk", "2x1 1x4"),
        ("iji,jkk->ik", "2x3x2 3x4x4"),
        ("ijik->kji", "2x3x2x4"),
        ("jiki->kji", "3x2x4x2"),
        ("aiji->ija", "5x2x3x2"),
        ("iijj->ij", "2x2x3x3"),
        ("...i,...i", "4x1x3 2x3"),
        ("...A,B...", "2x3 5x4x2"),
        ("...i,...i", "2x3x4x5x6 2x3x4x5x6"),
        ("abXc,abXd->Xba", "2x3x4x5 2x3x4x6"),
        ("abijX,abij->abX", "2x3x4x5x6 2x3x4x5"),
        ("ab,bc,cX,Xd->ad", "2x3 3x4 4x5 5x2"),
        ("bi,bij->bj", "2x3 2x3x4"),
        ("b a, a B", "2x3 3x4"),
        ("ab,bc,cd,de->ea", "2x3 3x4 4x5 5x2"),
        ("a,b,c->cab", "2 3 4"),
        ("ab,ab,ab->a", "2x3 2x3 2x3"),
        ("ab,c,bd->ad", "2x3 5 3x4"),
    ],
)
def test_einsum(subscripts, shapes):
    assert_like_numpy(
        lambda *xs: tn.einsum(subscripts, *xs), lambda *xs: np.einsum(subscripts, *xs), draw(shapes)
    )


@pytest.mark.parametrize("subscripts", ["ij,ij->i", "ij,ij->j", "ij,kj", "ij,kl->k", "ij,kl->ijkl"])
@pytest.mark.parametrize("dtypes", ["??", "bb", "bf", "?f", "fd"])
def test_einsum_has_numpys_dtypes(subscripts, dtypes):
    x, y = (np.arange(6).reshape(2, 3).astype(dtype) for dtype in dtypes)
    np.testing.assert_array_equal(tn.einsum(subscripts, x, y), np.einsum(subscripts, x, y), strict=True)
    assert tn.einsum(subscripts, x, y, dtype=np.float64).dtype == np.float64


def test_einsum_of_one_operand_is_a_view_unless_it_is_a_scalar():
    x, scalar = tn.Tensor(np.eye(2)), tn.Tensor(1.0)
    tn.einsum("ii->i", x)[...] = 5
    tn.einsum("", scalar)[...] = 5
    assert (x.tolist(), scalar.item()) == ([[5, 0], [0, 5]], 1)


def cheapest_order(sides, start=0):
    """Which of the sides between the matrices is summed over first, which next, and so on."""
    _, cut = cheapest_cut(sides)
    if not cut:
        return []
    return [*cheapest_order(sides[: cut + 1], start), *cheapest_order(sides[cut:], start + cut), start + cut]


@pytest.mark.parametrize(
    "sides, order",
    [
        ((9, 9, 9, 1), [2, 1]),
        ((1, 9, 9, 9), [1, 2]),
        ((9, 1, 9, 1), [2, 1]),
        ((30, 35, 15, 5, 10, 20, 25), [2, 1, 4, 5, 3]),  # (A (B C)) ((D E) F), from Cormen et al.
        ((5, 10, 3, 12, 5, 50, 6), [1, 3, 5, 4, 2]),  # (A B) ((C D) (E F))
    ],
)
def test_a_chain_is_multiplied_in_the_cheapest_order(sides, order):
    assert cheapest_order(sides) == order
    xs = draw(" ".join(f"{sides[i]}x{sides[i + 1]}" for i in range(len(sides) - 1)))
    assert_like_numpy(lambda *xs: tn.linalg.multi_dot(xs), lambda *xs: np.linalg.multi_dot(xs), xs)


@pytest.mark.parametrize(
    "shapes, from_the_left",
    [("9 9x9 9x2", True), ("2x9 9x9 9", False), ("2x9 9x9 9x5", True), ("5x9 9x9 9x2", False)],
)
def test_a_chain_starts_from_its_narrower_end(shapes, from_the_left):
    a, b, c = draw(shapes)
    expected = tn.matmul(tn.matmul(a, b), c) if from_the_left else tn.matmul(a, tn.matmul(b, c))
    np.testing.assert_array_equal(tn.linalg.multi_dot([a, b, c]), expected)  # to the last bit


@pytest.mark.parametrize("name", ["vecdot", "cross"])
def test_products_of_rows_are_the_same_when_compiled(name):
    xs = draw("2x4x3 2x4x3")
    np.testing.assert_allclose(tn.jit(getattr(tn, name))(*xs), getattr(np, name)(*xs))


@pytest.mark.filterwarnings("ignore:numpy.dot received arrays:DeprecationWarning")
def test_a_chain_of_two_is_dot():
    x, y = draw("2x3x4 5x4x2")
    np.testing.assert_allclose(tn.linalg.multi_dot([x, y]), np.dot(x, y))


@pytest.mark.parametrize("n", range(-3, 8))
def test_matrix_power(n):
    (x,) = draw("2x3x3")
    np.testing.assert_allclose(tn.linalg.matrix_power(x, n), np.linalg.matrix_power(x, n), strict=True)


@pytest.mark.parametrize(
    "call, shapes, error, message",
    [
        (lambda *xs: tn.einsum("ij,jk", *xs), "2x3 4x5", ValueError, "axis j has both size 3 and size 4"),
        (lambda *xs: tn.einsum("...,...", *xs), "3 4", ValueError, r"axis \.\.\. has both"),
        (lambda *xs: tn.einsum("ii", *xs), "1x3", ValueError, "axis i has both size 1 and size 3"),
        (lambda *xs: tn.einsum("i,i,i", *xs), "3 1 4", ValueError, "size 3 and size 4"),
        (lambda *xs: tn.einsum("ij->k", *xs), "2x3", ValueError, r"cannot take the shapes \[\(2, 3\)\]"),
        (lambda *xs: tn.einsum("i", *xs), "2x3", ValueError, "cannot take the shapes"),
        (lambda *xs: tn.tensordot(*xs, 1), "2x1 3x4", ValueError, "do not match"),
        (tn.vecdot, "2x2x3 2x2x1", ValueError, "not 3 and 1"),
        (lambda x: tn.vecdot(x[0], x), "1", np.exceptions.AxisError, "out of bounds"),
        (tn.cross, "2x4 2x3", ValueError, "not 4 and 3"),
        (lambda *xs: tn.linalg.multi_dot(xs), "2x2", ValueError, "at least two"),
        (lambda *xs: tn.linalg.multi_dot(xs), "2x2 2 2x2", np.linalg.LinAlgError, r"\(2, 2\), \(2,\), "),
        (lambda *xs: tn.linalg.multi_dot(xs), "2x2x2 2x2 2", np.linalg.LinAlgError, "either end"),
        (lambda *xs: tn.linalg.multi_dot(xs), "2 2x2 2x2x2", np.linalg.LinAlgError, "either end"),
        (lambda x: tn.linalg.matrix_power(x, 1), "2x2x3", np.linalg.LinAlgError, "square"),
        (lambda x: tn.linalg.matrix_power(x, 1), "2", np.linalg.LinAlgError, "square"),
        (lambda x: tn.linalg.matrix_power(x, 1.5), "2x2", TypeError, "integer"),
    ],
)
def test_bad_input(call, shapes, error, message):
    with pytest.raises(error, match=message):
        call(*map(tn.Tensor, draw(shapes)))


@pytest.mark.parametrize("dtypes", ["ll", "??", "fd", "ee"])
def test_a_long_stack_of_small_matrices_has_numpys_dtype(dtypes):
    x, y = (np.rint(x).astype(dtype) for x, dtype in zip(draw("25000x3x3 25000x3x3"), dtypes, strict=True))
    assert np.array_equal(tn.matmul(x, y), x @ y) and tn.matmul(x, y).dtype == (x @ y).dtype


def test_a_drawing_writes_the_product_with_its_operator():
    x = tn.Tensor([1.0], requires_grad=True, name="x")
    assert ">x @ x<" in tn.draw(x @ x).source
