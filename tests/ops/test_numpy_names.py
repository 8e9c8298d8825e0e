"""Walks the table of public names: each function does what NumPy's or SciPy's of that name does."""

import functools
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives, parts
from tests.ops.samples import sample_arguments
from tinygrad_nn.ops import FUNCTIONS, find, load_all

load_all()
LINES = (Path(__file__).parent / "numpy_calls.txt").read_text(encoding="utf-8").splitlines()
CALLS = [call.strip() for line in LINES if line and not line.startswith("#") for call in line.split(";")]
CALLS += [
    f"{name}(u * u + 1, A * A)" for name in FUNCTIONS if name.endswith(".outer") and "linalg" not in name
]
# Functions that the oldest NumPy and SciPy lack, and uses that the newest NumPy frowns on.
NEWER = {"matvec": np, "vecmat": np, "softplus": scipy.special}
pytestmark = pytest.mark.filterwarnings("ignore:(numpy.fix is|numpy.dot received|np.append converted)")
SHAPES = {"s": (), "u": 3, "v": 5, "w": 3, "A": (3, 4), "B": (3, 4), "C": (4, 2), "T": (2, 3, 4), "E": (0, 3)}
SHAPES |= {"M": (3, 3), "P": (3, 3), "Q": (2, 3, 3), "N": (3, 4)}
WRITERS = {
    "add.at": lambda x, v: np.add.at(x, ([0, 0, 2], [1, 1, 3]), v),
    "subtract.at": lambda x, v: np.subtract.at(x, [0, 0, 1], v[:, None]),
    "put_along_axis": lambda x, v: np.put_along_axis(x, np.array([[0], [2], [2]]), v[:, None], 1),
    "fill_diagonal": lambda x, v: np.fill_diagonal(x, v[:2]),
    "copyto": lambda x, v: np.copyto(x, v[:, None], where=x > 0),
    "nan_to_num": lambda x, v: np.nan_to_num(np.add(x, v[:, None], out=x), copy=False),
}


def theirs(name):
    """NumPy's function of this name, or else SciPy's, or None."""
    for library in (np, scipy.special):
        if found := functools.reduce(lambda home, part: getattr(home, part, None), name.split("."), library):
            return found
    return None


def through_numpy(name):
    """SciPy hands a Tensor over only from its ufuncs, so its other functions are reached as `tn.name`."""
    function = getattr(scipy.special, name, None)
    return function if isinstance(function, np.ufunc) else find(name)


def as_method(name):
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


SPECIAL = {name for call in CALLS for name in re.findall(r"special\.(\w+)", call)}
NUMPY = {name: member for name, member in vars(np).items() if name[0] != "_"}
NUMPY |= {"fft": np.fft, "linalg": np.linalg, "special": scipy.special}
NP_ON_TENSORS = NUMPY | {"special": SimpleNamespace(**{name: through_numpy(name) for name in SPECIAL})}
UFUNCS_WITH_METHODS = {name.partition(".")[0] for name in FUNCTIONS if "." in name}
TN = NUMPY | {name: getattr(tn, name) for name in FUNCTIONS.keys() - UFUNCS_WITH_METHODS if "." not in name}
TN |= {"linalg": tn.linalg, "special": tn}
METHODS = {name for name in FUNCTIONS if hasattr(tn.Tensor, name) and hasattr(np.ndarray, name)}
METHODS -= {
    "sort",
    "partition",
    "shape",
    "ndim",
    "size",
    "real",
    "imag",
    "compress",
    "choose",
}  # unlike the functions
AS_METHODS = NP_ON_TENSORS | {name: as_method(name) for name in METHODS}


def draw(letter, rng):
    x = np.asarray(rng.uniform(-2, 2, SHAPES[letter]))
    if letter in "PQ":
        return x / 10 + np.diag([2.0, 4.0, 7.0])
    if letter == "N":
        x[[0, 1], [1, 3]] = np.nan
    return x


def prepared(call, seed=0):
    """The call as a function of a namespace and of its operands, and some operands."""
    if any(f"{name}(" in call and not hasattr(library, name) for name, library in NEWER.items()):
        pytest.skip("this NumPy or SciPy has no such function to compare with")
    letters = sorted(set(re.findall(r"(?<![.\w\"])[A-Za-z](?![\w\"])", call)) & SHAPES.keys())
    code, rng = compile(f"lambda {', '.join(letters)}: {call}", call, "eval"), np.random.default_rng(seed)
    return (lambda names, *xs: eval(code, names)(*xs)), [draw(letter, rng) for letter in letters]


def assert_same(result, expected, tolerance=1e-10):
    assert len(parts(result)) == len(parts(expected))
    for ours, wanted in zip(parts(result), parts(expected), strict=True):
        values = ours.numpy() if isinstance(ours, tn.Tensor) else np.asarray(ours)
        if np.iscomplexobj(wanted) and not wanted.imag.any():  # newer NumPy's eig
            wanted = wanted.real
        if not isinstance(ours, tn.Tensor) and np.ndim(wanted) == 0:
            wanted = np.asarray(wanted).astype(values.dtype)  # a count may be any kind of integer
        np.testing.assert_allclose(values, wanted, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("call", CALLS)
def test_values_by_every_route(call):
    f, xs = prepared(call)
    expected = f(NUMPY, *xs)
    for names in (NP_ON_TENSORS, TN, AS_METHODS):
        for tracked in (True, False):
            assert_same(f(names, *[tn.Tensor(x, requires_grad=tracked) for x in xs]), expected)
    for only in range(len(xs)):
        mixed = [tn.Tensor(x, requires_grad=True) if i == only else x for i, x in enumerate(xs)]
        if not call.startswith(("A.dot", "argsort(u).choose")):  # an array's methods do not dispatch
            assert_same(f(TN, *mixed), expected)
    plain = f(TN, *xs)
    assert not any(isinstance(part, tn.Tensor) for part in parts(plain))
    assert_same(plain, expected)


@pytest.mark.parametrize("call", CALLS)
def test_other_dtypes(call):
    f, xs = prepared(call)
    singles = [x.astype(np.float32) for x in xs]
    expected = f(NUMPY, *singles)
    if call.startswith("special."):  # some of SciPy's have no single precision
        expected = expected.astype(np.float32)
    assert_same(f(NP_ON_TENSORS, *map(tn.Tensor, singles)), expected, 1e-4)
    if not re.search(r"\b[NPQ]\b|special|argpartition", call):
        whole = [np.asarray(np.rint(9 * x), dtype=int) for x in xs]
        with np.errstate(all="ignore"):
            assert_same(f(NP_ON_TENSORS, *map(tn.Tensor, whole)), f(NUMPY, *whole), 1e-8)


@pytest.mark.parametrize("call", CALLS)
def test_derivatives(call):
    f, xs = prepared(call, seed=1)

    def real_parts(*xs):
        results = parts(f(TN, *xs))
        return [x for x in results if np.result_type(x).kind == "f"] + [np.float64(0)]

    assert_derivatives(real_parts, xs, np.random.default_rng(0))


@pytest.mark.parametrize("call", CALLS)
def test_a_result_is_a_view_just_where_numpys_is(call):
    f, xs = prepared(call)
    tensors, arrays = [tn.Tensor(x) for x in xs], [x.copy() for x in xs]
    expected, result, plain = f(NUMPY, *xs), f(NP_ON_TENSORS, *tensors), f(TN, *arrays)
    for x in (*xs, *tensors, *arrays):
        x[...] = 3.0
    assert_same(result, expected)
    if not call.startswith("broadcast"):  # of a small plain array, ours is a copy
        assert_same(plain, expected)


ELEMENTWISE = [
    name
    for name, function in FUNCTIONS.items()
    if hasattr(function, "op") and function.op.elementwise and isinstance(theirs(name), np.ufunc)
]


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_a_ufunc_reaches_its_op(name):
    for seed in range(5):
        args = sample_arguments(FUNCTIONS[name].op, seed)
        tensors = [tn.Tensor(x) if isinstance(x, np.ndarray | np.generic) else x for x in args]
        for result in (theirs(name)(*tensors), getattr(tn, name)(*tensors)):
            assert isinstance(result, tn.Tensor)
            assert_same(result, theirs(name)(*args))


@pytest.mark.parametrize("name", WRITERS)
def test_functions_that_write(name):
    def written(x, v):
        x = x.copy()
        WRITERS[name](x, v)
        return x

    rng = np.random.default_rng(0)
    xs = [draw("A", rng), draw("u", rng)]
    assert_same(written(*map(tn.Tensor, xs)), written(*xs))
    assert_derivatives(written, xs, rng)
    with pytest.raises((TypeError, ValueError), match=r"gradient|graph|sequence"):
        written(xs[0], tn.Tensor(xs[1], requires_grad=True))


def test_every_name_that_numpy_shares_is_tested():
    called = {name.removeprefix("special.") for call in CALLS for name in re.findall(r"([\w.]+)\(", call)}
    makes_tensors = {"zeros", "ones", "full"}
    shared = {name for name in FUNCTIONS if theirs(name)}
    assert shared - called - set(ELEMENTWISE) - set(WRITERS) - makes_tensors == set()


def test_a_reduction_takes_the_class_of_a_dtype():
    total = np.add.reduce(tn.Tensor([1.0, 2.0]), dtype=np.dtypes.Float32DType)
    assert (total.item(), total.dtype) == (3, np.float32)
