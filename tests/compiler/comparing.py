import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.trees import leaves

NEIGHBOURS = 200  # inputs on which the plain call's own error may be measured


def as_array(x):
    return x.numpy() if isinstance(x, tn.Tensor) else np.asarray(x)


def tolerances(dtype, expected, slack):
    """The relative one and the absolute one."""
    relative = slack * (1e-11 if dtype == np.float64 else 200 * np.finfo(dtype).eps)
    return relative, relative * np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)


def assert_same(compiled, plain, slack=1):
    """The same types, shapes and dtypes, and the same numbers to rounding, NaN and inf included."""
    for ours, theirs in zip(leaves(compiled), leaves(plain), strict=True):
        assert type(ours) is type(theirs)
        ours, theirs = as_array(ours), as_array(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, *tolerances(ours.dtype, theirs, slack))
        else:
            np.testing.assert_array_equal(ours, theirs)


def places_of_arrays(op, args):
    """Any array may change from call to call, except an index, since a mask decides the shape."""
    indices = op.bind(tuple(range(len(args))))["index"] if op.variadic == "index" else ()
    return [i for i, x in enumerate(args) if isinstance(x, np.ndarray | np.generic) and i not in indices]


def seeded(function, args):
    with np.errstate(all="ignore"):
        tn.manual_seed(0)
        return function(*args)


def assert_compiles_right(function, *calls, slack=1):
    """Each call's arguments give the plain result, and all of them run on one program."""
    compiled = tn.jit(function)
    for args in calls:
        assert_same(seeded(compiled, args), seeded(function, args), slack)
    assert compiled.compilations == 1
    return compiled


def assert_as_exact_as_plain(compiled, function, exact, args, slack):
    """For a function that may magnify rounding. `exact` gives its results in a wider dtype.

    A result that is not the plain one must be near the exact one: within the same tolerance, plus the
    plain call's own error. One call may be lucky, so that is also measured an ulp away from `args`.
    """
    rng = np.random.default_rng(0)

    def results(f, args):
        return [as_array(x) for x in leaves(seeded(f, args))]

    def nudged(x):
        return np.nextafter(x, x + rng.integers(-1, 2, x.shape).astype(x.dtype))

    for i, (ours, plain) in enumerate(zip(leaves(compiled), leaves(seeded(function, args)), strict=True)):
        assert type(ours) is type(plain)
        ours, plain = as_array(ours), as_array(plain)
        assert (ours.shape, ours.dtype) == (plain.shape, plain.dtype)
        if excess(ours, plain, slack) <= 0:
            continue
        needed, near, allowed = excess(ours, results(exact, args)[i], slack), args, 0
        for _ in range(NEIGHBOURS):
            allowed = max(allowed, excess(results(function, near)[i], results(exact, near)[i], slack=0))
            if needed <= allowed:
                break
            near = list(map(nudged, args))
        assert needed <= allowed, f"result {i} is {needed:.3g} out, and the plain call only {allowed:.3g}"


def excess(ours, theirs, slack):
    """How far the worst entry is beyond the tolerance. It is inf if they differ in a NaN or an inf."""
    relative, absolute = tolerances(ours.dtype, theirs, slack)
    with np.errstate(all="ignore"):
        beyond = abs(ours - theirs) - relative * abs(theirs) - absolute
    is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(is_same, 0, np.where(np.isnan(beyond), np.inf, beyond)).max()
