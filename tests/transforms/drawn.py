"""The library's ops as functions of drawn arguments."""

import numpy as np

from tests.ops.samples import sample_arguments


def is_float(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"


def as_function(op, seed):
    """The op on drawn arguments, as a function of those that have a gradient, and their values."""
    args, places = list(sample_arguments(op, seed)), []
    for name, place in op.bind(tuple(range(len(args)))).items():
        places += [i for i in np.atleast_1d(place).tolist() if op.rules.get(name) and is_float(args[i])]

    def f(*xs):
        given = dict(zip(places, xs, strict=True))
        return op(*[given.get(i, arg) for i, arg in enumerate(args)])

    return f, [np.asarray(args[i]) for i in places]
