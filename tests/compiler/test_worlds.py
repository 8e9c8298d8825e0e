"""A state machine writes small functions, changes the world between calls, and compares compiled with plain.

There are two copies of one world. The function runs plain in one and compiled in the other. Both must give
the same result or the same error, and end in the same state, unless the compiled call raises JitError.
"""

import os
import shutil
import tempfile
import warnings
from pathlib import Path
from types import ModuleType

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import tinygrad_nn as tn

WORLD = """
import collections, contextlib, copy, dataclasses, enum, functools, itertools, math, operator, os
import random, types
import numpy as np
import tinygrad_nn as tn

K, N, FLAG, MODE, S = 2.0, 3, True, "a", np.float64(1.5)
A, B = np.array([1.0, 2.0, 3.0]), np.array([[2.0, 0.0], [0.0, 2.0]])
W = tn.Tensor([0.5, -1.0, 2.0])
P = tn.Tensor([1.0, 1.0, 1.0], requires_grad=True)
table, items, members, log = {1: 0.5, 2: 0.25, "a": 3.0}, [1.0, 2.0], {1, 3}, []
pair, queue = (A, [4.0]), collections.deque([1.0])
ticks, rng, python_rng = itertools.count(1), np.random.default_rng(0), random.Random(0)
space = types.SimpleNamespace(rate=0.5, g=np.tanh)
helpers = types.ModuleType("helpers")
helpers.gain = 2.0
sgd = tn.optim.SGD([P], lr=0.125)

class Colour(enum.Enum):
    RED, BLUE = 1, 2

@dataclasses.dataclass
class Config:
    rate: float = 0.25
    colour: Colour = Colour.RED
    shared = 1.0

    @property
    def double(self):
        return 2 * self.rate

    def __call__(self, x):
        return x * self.shared

class Slotted:
    __slots__ = ("size",)

class Scaled(Config):
    def __call__(self, x):
        return super().__call__(x) + self.rate

config, slotted, scaled = Config(), Slotted(), Scaled()
slotted.size = 2

def make_counter():
    count = 1
    def read():
        return count
    def bump():
        nonlocal count
        count += 1
        return count
    return read, bump

read_count, bump_count = make_counter()

def helper(x, extra=[1.0]):
    return x * K + extra[0]

def multiples(x):
    for i in range(N):
        yield x * i

@contextlib.contextmanager
def doubled():
    yield 2 * K

partial = functools.partial(lambda held, x: x * held.rate, config)
"""
# In these, x is an array, y holds labels, n is an int and r a float. All four are arguments.
NUMBERS = """
K; N; S; n; r; FLAG; len(MODE); n + 1; n * r; n // 2; n % 2; r ** 2; -r; 1 / r; abs(n - 2); n & 1; 2 ** n
round(r); int(r); float(n); math.floor(r); math.sqrt(abs(r)); max(n, 2); min(r, K); divmod(n, 2)[1]
(n > 1) + (n > 2); (r > 0) is True; n in {1, 2}; n in members; n in items; table.get(n, 7.0); table[MODE]
len(str(n)); len(f"{r}"); len(repr(K)); len("%s" % n); len([0] * n); sum(range(n)); hash(n) % 5
type(n) is int; type(r) is float; type(x) is np.ndarray; type(S) is np.float64; isinstance(n, int)
isinstance(x, np.ndarray); isinstance(x, tn.Tensor); isinstance(x.sum(), float); isinstance(K, float)
np.isscalar(r); np.isscalar(x.sum()); np.iterable(n); hasattr(r, "shape"); hasattr(x, "grad"); np.ndim(r)
hasattr(x, "flags"); hasattr(x.sum(), "__len__"); x.__class__ is np.ndarray; r.is_integer(); n.bit_length()
x is A; [x][0] is [A][0]; W is P; callable(x); len(set(y)); len(collections.Counter(y)); len(str(x.sum()))
np.add(n, 1); np.float32(r); np.sqrt(n); np.array([r, 1.0]).sum(); np.maximum(r, 0); x.strides[0]
config.rate; config.double; config.shared; config.colour.value; slotted.size; space.rate; helpers.gain
getattr(config, "later", 1.0); getattr(space, "later", 1.0); getattr(helpers, "later", 1.0)
getattr(W, "later", 1.0); getattr(helper, "later", 1.0); getattr(Config, "later", 1.0)
hasattr(slotted, "size")
getattr(config, "la" + "ter"[:N], 1.0); len(vars(config)); [config][0].rate; [helpers][0].gain
operator.attrgetter("rate")(config); dataclasses.asdict(config)["rate"]; copy.copy(config).rate
config == Config(); len(table); len(items); items[0]; items[-1]; sum(items); sum(table.values())
"b" in table; pair[1][0]; queue[-1]; len(members); read_count(); len(W.name or ""); A[0]; A.sum(); float(A[1])
sgd.param_groups[0]["lr"]; globals()["K"]; eval("K"); np.random.default_rng(N).random()
next(ticks); rng.random(); rng.spawn(1)[0].random(); python_rng.random(); bump_count(); len(log)
float(os.environ.get(VARIABLE, 1)); float(PATH.read_text()); np.loadtxt(PATH); os.path.exists(f"{PATH}2")
""".replace("\n", ";")
ARRAYS = """
x; x * A; A[y]; x[y]; x[: n + 1].sum() * x; x * W; W * 1; np.tanh(x); space.g(x); helper(x)
config(x); scaled(x)
partial(x); sum(multiples(x)); pair[0] * x; x.astype(np.float32); y; y + n; np.where(x > r, x, K); x / (x - 1)
np.stack([v * 2 for v in x]); np.roll(x, n); np.log(x); np.clip(x, 0, r); x[n % 3] * x; P.data * x
tn.grad(lambda v: (v * v * K).sum())(x); x * np.linalg.cholesky(B * x[0])[0, 0]; tn.nn.functional.dropout(x)
""".replace("\n", ";")
STATEMENTS = [
    "out = out + {a} * ({n})",
    "out = {a} * ({n})",
    "out = out * ({n}) + ({m})",
    "if {n}:\n        out = out + {a}",
    "if ({n}) > 1:\n        out = out * ({m})\n    else:\n        out = {a}",
    "out = {a} if FLAG else out * ({n})",
    "for i in range(N):\n        out = out + i * ({n})",
    "try:\n        out = {a} * ({n})\n    except Exception:\n        out = out - 1",
    "try:\n        out = out * ({n})\n    except:\n        out = out * ({m})",
    "try:\n        out = out * ({n})\n    finally:\n        out = out + ({m})",
    "try:\n        out = out * table[n]\n    except KeyError:\n        out = {a}",
    "with contextlib.suppress(ArithmeticError, ValueError):\n        out = {a} * ({n})",
    "with np.errstate(all='raise'):\n        out = {a}",
    "with doubled() as factor:\n        out = out * factor",
    "with tn.detect_anomaly():\n        out = np.log(tn.Tensor(x))",
    "match {n}:\n        case int():\n            out = out + 1\n        case _:\n            out = out + 2",
    "match n:\n        case 1 | 2:\n            out = {a}",
    "import math as local; out = out * local.pi",
    "out = (lambda v: v * ({n}))(out)",
    "W[...] = W * 0.5 + ({n})",
    "sgd.zero_grad(); (P * P * x).sum().backward(); sgd.step()",
    "log.append({n})",
    "config.rate = {n}",
    "A[0] += 1",
    "PATH.write_text('5')",
    "return out, {n}",
]
CHANGES = """
K = {v}; K = {i}; K = np.float32({v}); N = {i}; FLAG = not FLAG; MODE = 'b'; S = np.float64({v}); A[0] = {v}
A = A + 1; B[0, 0] = {v}; W.data[0] = {v}; W = W + 1; W.name = 'w' * {i}; W.later = {v}; table[{i}] = {v}
table['b'] = {v}; table.pop(1, 0); items.append({v}); items[0] = {v}; members ^= {{{i}}}; pair[1][0] = {v}
queue.append({v}); config.rate = {v}; config.later = {v}; config.shared = {v}; Config.shared = {v}
Config.later = {v}; config.colour = Colour.BLUE; config.__class__ = Scaled; scaled.rate = {v}
Config.__call__ = lambda self, x: x + {v}; slotted.size = {i}; space.rate = {v}; space.later = {v}
space.g = np.sin; helpers.gain = {v}; helpers.later = {v}; helper.later = {v}
helper.__defaults__[0][0] = {v}
helper = lambda x, by=[{v}]: x - by[0]; bump_count(); len = lambda x: {i}
sgd.param_groups[0]['lr'] = {v}; log.append(1)
os.environ[VARIABLE] = '{v}'; PATH.write_text('{v}'); PATH.with_name('k2').touch()
""".replace("\n", ";")
STATE = "W, P, P.grad, A, config.rate, log, read_count(), repr(ticks), rng.random(), PATH.read_text()"


def one_of(text):
    return st.sampled_from([part.strip() for part in text.split(";") if part.strip()])


statements = st.builds(
    lambda form, a, n, m: form.format(a=a, n=n, m=m),
    st.sampled_from(STATEMENTS[:3] * 3 + STATEMENTS),
    one_of(ARRAYS),
    one_of(NUMBERS),
    one_of(NUMBERS),
)
reals, integers = st.sampled_from([0.5, 2.0, 3.0, -1.5, 0.0]), st.integers(0, 4)
arguments = st.tuples(st.sampled_from([1.0, 2.0, -1.0]), st.integers(0, 2), integers, reals)
changes = st.builds(lambda form, v, i: form.format(v=v, i=i), one_of(CHANGES), reals, integers)


def described(value):
    """Its type and its rounded numbers, so that two outcomes can be compared with ==."""
    if isinstance(value, tuple | list):
        return [described(part) for part in value]
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value.numpy() if isinstance(value, tn.Tensor) else value)
    return type(value), array.shape, array.dtype, Numbers(array)


class Numbers:
    def __init__(self, array):
        self.array = array

    def __eq__(self, other):
        return np.allclose(self.array * 1, other.array * 1, rtol=1e-4, atol=1e-6, equal_nan=True)

    def __repr__(self):
        return repr(self.array)


class Worlds(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.worlds, self.calls = Path(tempfile.mkdtemp()), [], 0
        for name in "plain", "compiled":
            (self.folder / name).mkdir()
            world = vars(ModuleType(name))
            world.update(PATH=self.folder / name / "k", VARIABLE=f"WORLD_{name.upper()}", __name__=__name__)
            world["PATH"].write_text("2")
            exec(CODE, world)
            self.worlds.append(world)

    def teardown(self):
        shutil.rmtree(self.folder)
        for world in self.worlds:
            os.environ.pop(world["VARIABLE"], None)

    @initialize(body=st.lists(statements, min_size=1, max_size=3))
    def write(self, body):
        self.source = "\n    ".join(["def f(x, y, n, r):", "out = x", *body, "return out"])
        for world in self.worlds:
            exec(self.source, world)
        self.worlds[1]["f"] = tn.jit(self.worlds[1]["f"])

    def outcome(self, world, args):
        """The result or the kind of error. A world's files and generators are its own."""
        first, label, n, r = args
        tn.manual_seed(self.calls)
        x = world["A"] if first == 2 else np.array([first, 2.0, 4.0])
        try:
            return described(world["f"](x, np.array([label, 1, 1]), n, r))
        except tn.JitError:
            return tn.JitError
        except Exception as error:
            return type(error)

    @rule(change=st.lists(changes, max_size=4), args=arguments)
    def change_and_call(self, change, args):
        plain, compiled = self.worlds
        self.calls += 1
        for world in self.worlds:
            exec("\n".join(change), world)
        with warnings.catch_warnings(action="ignore"):
            if (found := self.outcome(compiled, args)) is not tn.JitError:
                assert found == self.outcome(plain, args), self.source
        assert described(eval(STATE, compiled)) == described(eval(STATE, plain)), self.source


CODE = compile(WORLD, "<world>", "exec")


def test_a_compiled_call_is_the_plain_call(backend):
    run_state_machine_as_test(
        Worlds, settings=settings(stateful_step_count=8, max_examples=5 * settings().max_examples)
    )
