"""The arguments on which each op of the registry is tested.

An op needs no entry in SAMPLES if any arrays in its domain will do, and its settings have defaults.
"""

import inspect
import math
from typing import Any

import numpy as np

from tinygrad_nn.engine import Array, Shape
from tinygrad_nn.engine.sums import Axis
from tinygrad_nn.ops.elementwise import POSITIVE
from tinygrad_nn.ops.linalg.eigen import FACTORISE
from tinygrad_nn.ops.networks.cells import KINDS
from tinygrad_nn.ops.networks.pooling import max_pool, pool_winners, sum_pool
from tinygrad_nn.ops.networks.windows import NO_PADDING, output_size


class Sampler:
    """Random sizes, arrays and settings. A letter stands for one size throughout."""

    def __init__(self, seed: int, domain: tuple[float, float] = (-2, 2)) -> None:
        self.rng, self.domain = np.random.default_rng(seed), domain
        self.sizes: dict[str, int] = {}

    def pick(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def size(self, letter: str) -> int:
        return int(letter) if letter.isdigit() else self.sizes.setdefault(letter, self.pick(1, 2, 3, 4))

    def shape(self, letters: str) -> Shape:
        return tuple(map(self.size, letters.split()))

    def array(self, letters: str, domain: tuple[float, float] | None = None) -> Array:
        return self.rng.uniform(*(domain or self.domain), self.shape(letters))

    def labels(self, letters: str, classes: str) -> Array:
        return np.asarray(self.rng.integers(self.size(classes), size=self.shape(letters)))

    def broadcastable(self) -> Array:
        return self.array(self.pick("", "n", "m n", "m n", "m 1", "b 1 n"))

    def reduction(self) -> tuple[Array, Any, bool]:
        """An array, `axis` and `keepdims`."""
        letters, axes = self.pick(("", [None]), ("m n", [None, 0, 1, -1]), ("b m n", [None, 1, (0, 2)]))
        return self.array(letters), self.pick(*axes), self.pick(False, True)


def sample_order(s: Sampler) -> tuple[int, Array]:
    return s.pick(0, 1, 2), s.broadcastable()


def sample_width(s: Sampler) -> tuple[Array, Array]:
    return s.array("", POSITIVE), s.broadcastable()


def sample_index(s: Sampler) -> tuple[Any, ...]:
    """An index into an array of shape "m n"."""
    rows, columns = s.labels("k", "m"), s.labels("k", "n")
    basic = [(0,), (-1, 0), (slice(1, None),), (..., slice(None, None, -2)), (None, slice(None), 0)]
    return s.pick(*basic, (rows,), (rows, columns), (slice(None), columns), (s.array("m n") > 0,))


def sample_part(s: Sampler) -> tuple[Any, ...]:
    index = sample_index(s)
    return s.array("m n")[index], *index


def sample_eigen(s: Sampler) -> tuple[Array, str, None]:
    return sample_symmetric(s), s.pick("L", "U", "eig"), None


def sample_symmetric(s: Sampler) -> Array:
    """Nearly symmetric and positive definite matrices, with their eigenvalues well apart."""
    return s.array(s.pick("n n", "b n n"), (-0.2, 0.2)) + np.diag(2.0 * np.arange(1, s.size("n") + 1))


def sample_matrix(s: Sampler, letters: str = "m n") -> Array:
    """Matrices of full rank, with their singular values well apart."""
    m, n = s.shape(letters)
    return s.array(s.pick("", "b ") + letters, (-0.2, 0.2)) + 2.0 * np.eye(m, n) * np.arange(n, 0, -1)


def sample_square(s: Sampler) -> Array:
    """Matrices far from singular, whose determinants have either sign."""
    return s.array(s.pick("n n", "b n n"), (-1, 1)) + s.pick(-5, 5) * np.eye(s.size("n"))


def sample_self_attention(s: Sampler) -> tuple[Array, ...]:
    return s.array("b n 12", (-1, 1)), s.pick(None, s.array("n n")), s.pick(1, 2)


def sample_long_attention(s: Sampler) -> tuple[Array, ...]:
    shapes = s.shape("m 2"), s.shape("n 2"), s.shape("n 1")
    packed = s.array(f"2 {sum(map(math.prod, shapes))}", (-1, 1))
    return packed, s.pick(None, s.array("m n"), s.array("2 1 n")), shapes, s.pick(False, True)


def sample_convolution(s: Sampler) -> tuple[Array, Array, Array, tuple]:
    """Images, a weight, a gradient for the result, and the settings."""
    groups, kernel = s.pick(1, 1, 2), (s.pick(1, 2), s.pick(1, 2, 3))
    stride, dilation = (s.pick(1, 2), s.pick(1, 2)), (s.pick(1, 2), 1)
    padding = s.pick(NO_PADDING, ((1, 1), (0, 1)))
    rows, columns = output_size((3, 4), kernel, stride, padding, dilation)
    x, weight = s.array("2 2 3 4"), s.array(f"2 {2 // groups} {kernel[0]} {kernel[1]}")
    return x, weight, s.array(f"2 2 {rows} {columns}"), (stride, padding, dilation, groups)


def sample_axes(s: Sampler) -> tuple[Array, Axis]:
    return s.pick((s.array("m n"), 0), (s.array("m n"), 1), (s.array("b m n"), (0, 2)))


def sample_normalised(s: Sampler) -> tuple[Array, ...]:
    x, size, axis = s.pick(("m 3", "3", -1), ("b m 3", "3", -1), ("3 m n", "m 1", (0, 2)))
    return s.array(x), s.pick(None, s.array(size)), s.pick(None, s.array(size)), 0.1, axis


def sample_pooling(s: Sampler) -> tuple[Array, Array, tuple]:
    """Images, the winners in other images or None, and a geometry."""
    kernel, stride = (s.pick(2, 3), 2), (s.pick(1, 2), s.pick(1, 2))
    geometry = kernel, stride, s.pick(NO_PADDING, ((1, 1), (0, 1))), (1, s.pick(1, 2))
    other = s.array("2 2 3 4")
    winners = pool_winners(other, max_pool(other, geometry), geometry)
    return s.array("2 2 3 4"), s.pick(None, winners), geometry


def sample_recurrence(s: Sampler) -> tuple[Array, ...]:
    kind = s.pick(*KINDS)
    weights = [s.array(f"{2 * len(KINDS[kind].gates)} {columns}", (-1, 1)) for columns in ("n", "2", "", "")]
    return s.array("t b n"), *weights, *[s.array("b 2") for _ in range(KINDS[kind].states)], kind


def sample_logits(s: Sampler) -> tuple[Array, Any]:
    return s.array(s.pick("m n", "b m n")), s.pick(-1, 0, 1, None)


def sample_factors(s: Sampler) -> tuple[Array, Array]:
    left, right = s.pick("n", "m n", "m n", "b m n", "c 1 m n"), s.pick("n", "n k", "n k", "b n k", "1 n k")
    return s.array(left), s.array(right)


def sample_windows(s: Sampler) -> tuple[Array, Shape, Shape | None]:
    return s.array("4 4"), *s.pick((s.shape("k"), (0,)), (s.shape("k"), (1,)), (s.shape("k 2"), None))


def sample_lines(s: Sampler) -> tuple[Array, int]:
    return s.pick((s.array("n"), 0), (s.array("m n"), 0), (s.array("b m n"), 2))


def sample_partition(s: Sampler) -> tuple[Array, int, int]:
    return s.array("m n"), s.pick(0, -1), s.pick(0, 1)


def two_masks(s):
    return s.broadcastable() > 0, s.broadcastable() > 0


def search(s):
    return s.array("m n"), s.pick(None, 0, -1), s.pick(False, True)


SAMPLES = {
    **dict.fromkeys(["sum", "mean", "max", "min", "prod", "logsumexp", "norm"], Sampler.reduction),
    **dict.fromkeys(["argmax", "argmin", "any", "all"], search),
    # ops/arrays/arranging.py
    "roll": lambda s: (s.array("m n"), *s.pick((1, None), (-2, 1), ((1, 2), (0, 1)))),
    "tile": lambda s: (s.broadcastable(), s.pick((), 0, 1, 2, (2, 1), (1, 2, 3))),
    "repeat": lambda s: (s.array("m n"), s.pick(0, 1, 3, 5), s.pick(0, 1)),
    # ops/arrays/diagonals.py
    "diagonal": lambda s: (s.array(s.pick("m n", "b m n")), s.pick(-1, 0, 2), False),
    # ops/arrays/other_products.py
    # ops/comparisons.py
    "bitwise_and": two_masks,
    "bitwise_or": two_masks,
    "bitwise_xor": two_masks,
    "invert": lambda s: (s.broadcastable() > 0,),
    "round": lambda s: (s.broadcastable(), s.pick(0, 1)),
    # ops/creation.py
    "full_like": lambda s: (s.broadcastable(), 1.5, None, s.pick(None, (2, 3))),
    "uniform_like": lambda s: (s.broadcastable(),),
    # ops/devices.py
    "transfer": lambda s: (s.broadcastable(), "cpu", "cpu"),
    # ops/elementwise.py
    "where": lambda s: (s.broadcastable() > 0, s.broadcastable(), s.broadcastable()),
    "cast": lambda s: (s.broadcastable(), np.float64),
    # ops/functions/bessel.py
    "jv": sample_order,
    "yv": sample_order,
    "iv": sample_order,
    "kv": sample_order,
    "ive": sample_order,
    # ops/functions/gamma.py
    "polygamma": sample_order,
    # ops/functions/special.py
    "huber": sample_width,
    "pseudo_huber": sample_width,
    # ops/indexing.py
    "getitem": lambda s: (s.array("m n"), *sample_index(s)),
    "scatter": lambda s: ((drawn := sample_part(s))[0], s.shape("m n"), *drawn[1:]),
    "last_writes": lambda s: (s.array("m n"), *sample_index(s)),
    "setitem": lambda s: (
        s.array("m n"),
        s.pick((drawn := sample_part(s))[0], s.array("")),
        *drawn[1:],
        False,
    ),
    # ops/linalg/eigen.py
    "factorised": lambda s: (sample_symmetric(s), s.pick(*FACTORISE)),
    "eigenvalues": sample_eigen,
    "eigenvectors": sample_eigen,
    # ops/linalg/factors.py
    "cholesky": lambda s: (sample_symmetric(s),),
    "qr": lambda s: (sample_matrix(s, s.pick("4 n", "n n")),),
    # ops/linalg/singular_values.py
    "singular_values": lambda s: (sample_matrix(s), s.pick("thin", "full"), None),
    "singular_vectors": lambda s: (sample_matrix(s), "thin", None, s.pick(True, False)),
    "pseudo_inverse": lambda s: (sample_matrix(s), 1e-15, None),
    # ops/linalg/systems.py
    "inv": lambda s: (sample_square(s),),
    "solve": lambda s: (sample_square(s), s.array(s.pick("n k", "b n k"))),
    "cofactors": lambda s: (sample_square(s), None),
    "det": lambda s: (sample_square(s),),
    "slogdet": lambda s: (sample_square(s),),
    # ops/networks/activations.py
    "leaky_relu": lambda s: (s.broadcastable(), 0.1),
    "elu": lambda s: (s.broadcastable(), 1.5),
    "hardtanh": lambda s: (s.broadcastable(), -1.0, 1.5),
    "softplus_up_to": lambda s: (s.broadcastable(), 20.0),
    # ops/networks/attention.py
    "self_attention": sample_self_attention,
    "long_attention": sample_long_attention,
    # ops/networks/conv.py
    "conv": lambda s: (*(drawn := sample_convolution(s))[:2], s.pick(None, s.array("2")), drawn[3]),
    "conv_input_gradient": lambda s: ((drawn := sample_convolution(s))[2], drawn[1], (3, 4), drawn[3]),
    "conv_weight_gradient": lambda s: (
        (drawn := sample_convolution(s))[0],
        drawn[2],
        drawn[1].shape[2:],
        drawn[3],
    ),
    # ops/networks/losses.py
    "sum_of_squares": lambda s: (s.broadcastable(), 0.3),
    "logistic_loss": lambda s: (s.array("m n"), s.array("m n", (0, 1)), 0.5),
    "log_loss": lambda s: (s.array("m n", (0.1, 0.9)), s.array("m n", (0.1, 0.9))),
    "checked_labels": lambda s: (s.labels("m", "n"), s.size("n"), s.pick(None, 0), "The loss"),
    "label_mask": lambda s: (s.labels("m", "n"), s.size("n")),
    "at_labels": lambda s: (s.array("m n"), s.labels("m", "n"), s.pick(-100, 0), "The loss"),
    "cross_entropy": lambda s: (s.array("m n"), s.labels("m", "n"), s.pick(-100, 0), s.pick(True, False)),
    # ops/networks/normalization.py
    "variance": sample_axes,
    "normalised": sample_normalised,
    # ops/networks/pooling.py
    "max_pool": lambda s: sample_pooling(s)[::2],
    "pool_winners": lambda s: ((drawn := sample_pooling(s))[0], max_pool(drawn[0], drawn[2]), drawn[2]),
    "sum_pool": sample_pooling,
    "unpool": lambda s: (sum_pool(*(drawn := sample_pooling(s))), drawn[1], (3, 4), drawn[2]),
    # ops/networks/recurrent.py
    "recurrence": sample_recurrence,
    # ops/probability.py
    "softmax": sample_logits,
    "log_softmax": sample_logits,
    # ops/products.py
    "matmul": sample_factors,
    "linear": lambda s: (s.array(s.pick("n", "m n", "b m n")), s.array("k n"), s.pick(None, s.array("k"))),
    # ops/shapes.py
    "reshape": lambda s: (s.array("m n"), (-1, s.size("m"))),
    "transpose": lambda s: s.pick((s.array("m n"), (1, 0)), (s.array("b m n"), (2, 0, 1))),
    "broadcast_to": lambda s: (s.broadcastable(), s.shape("b m n")),
    "concatenate": lambda s: s.pick(
        (s.array("m n"), s.array("k n"), 0), (s.array("m n"), s.array("m k"), -1)
    ),
    "stack": lambda s: (s.array("m n"), s.array("m n"), s.array("m n"), s.pick(0, 1, -1)),
    # ops/statistics/scans.py
    "cumsum": sample_lines,
    "cumprod": sample_lines,
    "record_holders": lambda s: (*sample_lines(s), s.pick("maximum", "minimum")),
    # ops/statistics/signals.py
    "full_convolution": lambda s: (s.array("n"), s.array("k")),
    "inner_correlation": lambda s: (s.array("4"), s.array("k")),
    "searchsorted": lambda s: (np.sort(s.array("n")), s.broadcastable(), s.pick("left", "right"), None),
    "sliding_windows": sample_windows,
    # ops/statistics/sorting.py
    "argsort": lambda s: (*sample_lines(s), s.pick(None, "stable"), None),
    "argpartition": sample_partition,
    "partition_order": sample_partition,
}


def drawn_by(sampler, op):
    """Arguments for `op(*arguments)`."""
    if op.name in SAMPLES:
        return tuple(SAMPLES[op.name](sampler))
    declared = inspect.signature(op.forward).parameters.values()
    draw = sampler.broadcastable if op.elementwise else lambda: sampler.array("m n")
    return tuple(draw() if p.name in op.rules or p.default is p.empty else p.default for p in declared)


def sample_arguments(op, seed):
    return drawn_by(Sampler(seed, op.domain), op)
