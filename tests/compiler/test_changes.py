"""After the first call, each change reaches the next call as it would without `jit`."""

import copy
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tests.compiler.comparing import assert_same
from tinygrad_nn.compiler.cache import MOST_PROGRAMS
from tinygrad_nn.nn import functional as F

pytestmark = pytest.mark.usefixtures("backend")
X = np.array([1.0, 2.0, 3.0])
FACTOR = 2.0


def agree(compiled, *args, **kwargs):
    plain = compiled.__wrapped__(*args, **kwargs)
    for _ in range(2):
        result = compiled(*args, **kwargs)
        assert (type(result), result.dtype) == (type(plain), plain.dtype)
        assert_allclose(result, plain, rtol=1e-6)


def times_factor(x):
    return x * FACTOR


def test_a_global_of_a_function_that_is_called(monkeypatch):
    f = tn.jit(lambda x: times_factor(x) + 1)
    for factor in (2.0, 3.0, 4.0, 5, np.float32(6), X, tn.Tensor(X), -0.0):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        agree(f, X.astype(np.float32))


def test_a_number_that_keeps_changing_becomes_an_input():
    rate = 0.0
    f = tn.jit(lambda x, t: x * rate / (1 - 0.9**t))
    for t in range(1, 30):
        rate = 1 / t
        agree(f, X.astype(np.float32), t)
    assert f.compilations == 2


def test_a_changing_whole_number_stays_exact_beyond_float64():
    def hashed(x, seed):
        seed *= 1103515245
        return x * ((seed + 12345) % 7)

    f = tn.jit(hashed)
    for seed in (1, 2, 3, 2**30 + 1, 2**31 - 1, 4):
        agree(f, X, seed)
    assert f.compilations == 4  # one more for each seed whose product float64 cannot hold


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_a_changing_number_raises_or_turns_complex_as_in_python():
    f = tn.jit(lambda x, a: x * (1 / a) ** 0.5)
    for a in (1.0, 2.0, 3.0, -4.0):
        agree(f, X, a)
    with pytest.raises(ZeroDivisionError):
        f(X, 0.0)


def test_a_number_that_is_branched_on_stays_built_in():
    f = tn.jit(lambda x, n: sum([x**i for i in range(n)], x) if n > 1 else -x)
    for n in (1, 2, 3, 1, 2, 3):
        agree(f, X, n)
    assert f.compilations == 3


@pytest.mark.parametrize("size", [3, 20_000])
@pytest.mark.parametrize(
    "use", [lambda A: A.sum() + A[0], lambda A: np.asarray(A).sum(), lambda A: float(A[1])]
)
def test_a_captured_array_changed_in_place_or_rebound(size, use):
    A = np.ones(size)
    f = tn.jit(lambda x: x * use(A))
    for _ in range(3):
        agree(f, X)
        A[:2] += 1
    A = A * 2
    agree(f, X)


def test_a_name_and_a_dicts_order():
    order, w = {"a": 1.0, "b": 2.0}, tn.Tensor(X)
    f = tn.jit(lambda: w + [*order.values()][:1] + len(w.name or ""))
    for change in lambda: order.update(a=order.pop("a")), lambda: w.named("w"):
        agree(f)
        change()
    agree(f)
    assert f.compilations == 3


def test_isinstance_tells_arrays_from_tensors():
    f = tn.jit(lambda x: x * (2 if isinstance(x, np.ndarray) else 3))
    agree(f, X)
    agree(f, tn.Tensor(X))
    assert f.compilations == 2


def test_lists_as_data():
    W = tn.Tensor(np.eye(2))
    f = tn.jit(lambda rows: F.linear(rows, W) * rows[0])
    for i in range(4):
        agree(f, [[1.0, i], [2.0, 0.5 * i]])


def test_a_captured_tensor_changed_by_any_route():
    W = tn.Tensor(X)
    f = tn.jit(lambda x: W * x)
    agree(f, X)
    W.data *= 2
    agree(f, X)
    loan = W.data
    agree(f, X)
    loan[0] = 7
    agree(f, X)
    W[1] = 9
    agree(f, X)
    W = tn.Tensor(-X)
    agree(f, X)
    assert f.compilations == 1
    W = tn.Tensor([[1], [2]])
    agree(f, X)


class Settings:
    shift = 1.0

    def __init__(self):
        self.scale, self.unrelated = 2.0, 0

    @property
    def offset(self):
        return self.shift

    def __call__(self, x):
        return self.scale * x + self.offset


class Slotted:
    __slots__ = ("scale",)


def test_attributes_items_methods_and_classes(monkeypatch):
    settings, slotted = Settings(), Slotted()
    slotted.scale = 1.0
    options = {"nested": [SimpleNamespace(g=np.tanh), ({"on"},)]}
    apply = functools.partial(lambda held, x, extra=[0.5]: held(x) + extra[0], settings)
    f = tn.jit(
        lambda x: options["nested"][0].g(apply(x) / 9) * slotted.scale * ("on" in options["nested"][1][0])
    )
    changes = [
        lambda: setattr(settings, "scale", 3.0),
        lambda: monkeypatch.setattr(Settings, "shift", 4.0),
        lambda: setattr(settings, "shift", 5.0),
        lambda: setattr(slotted, "scale", -1.0),
        lambda: setattr(options["nested"][0], "g", np.sin),
        lambda: apply.func.__defaults__[0].insert(0, 2.5),
        lambda: monkeypatch.setattr(Settings, "__call__", lambda self, x: x * x),
        options["nested"][1][0].clear,
    ]
    for change in changes:
        agree(f, X)
        change()
    agree(f, X)


def test_an_attribute_reached_by_a_computed_name():
    holder = SimpleNamespace(w1=1.0, w2=2.0)
    f = tn.jit(lambda x: x * getattr(holder, f"w{x.ndim + 1}"))
    agree(f, X)
    holder.w2 = 5.0
    agree(f, X)


def test_an_attribute_that_is_not_used_compiles_nothing():
    settings = Settings()
    f = tn.jit(settings)
    for settings.unrelated in range(5):
        assert_allclose(f(X), 2 * X + 1)
    assert f.compilations == 1


def test_a_compiled_method_tells_its_instances_apart():
    class Scaler(Settings):
        @tn.jit
        def scaled(self, x):
            return self.scale * x

    first, second = Scaler(), Scaler()
    second.scale = 5.0
    assert [each.scaled(X)[0] for each in (first, second, first)] == [2, 5, 2]


def test_what_a_users_op_reaches_is_guarded():
    slope = [2.0]

    @tn.op(x=lambda g: g * slope[0])
    def scaled(x):
        return x * slope[0]

    f = tn.jit(tn.grad(lambda x: scaled(x).sum()))
    agree(f, X)
    slope[0] = 3.0
    agree(f, X)


def test_new_shapes_dtypes_layouts_and_nestings():
    f = tn.jit(lambda x, *, more=(): (x * 2 + sum(more)).sum(axis=-1))
    square = np.arange(9.0).reshape(3, 3)
    read_only = np.broadcast_to(X, (3, 3))
    swapped = square.astype(">f8")
    for x in (square, square.T, read_only, square[::-1], X, X[:0], X.astype("f4"), X.astype(int), swapped):
        agree(f, x)
    agree(f, tn.Tensor(square))
    agree(f, tn.Tensor(square)[1:])
    agree(f, copy.deepcopy(square), more=[X, 1.0])
    agree(f, square, more=(X,))


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_the_cache_is_bounded_and_endless_change_runs_plain():
    f = tn.jit(lambda x: x + 1)
    for size in range(1, 100):
        assert_allclose(f(np.zeros(size)), np.ones(size))
    assert MOST_PROGRAMS < f.compilations < MOST_PROGRAMS + 4


def test_an_earlier_result_is_never_overwritten():
    w = tn.Tensor(X, requires_grad=True)

    @tn.jit
    def step(x):
        w.grad = None
        loss = (w * w * x).sum()
        loss.backward()
        w.data -= 0.1 * w.grad
        return loss, w.detach(), w.grad, x * 1, np.ones(2)

    kept, copies = [], []
    for i in range(4):
        kept.append([*step(X + i), w.grad, w.detach()])
        copies.append([np.array(x) for x in kept[-1]])
        kept[-1][4][0] = copies[-1][4][0] = i
    for results, expected in zip(kept, copies, strict=True):
        for result, value in zip(results, expected, strict=True):
            assert np.array_equal(result, value)
    assert step.compilations == 1


def test_a_graph_made_earlier_keeps_the_values_that_it_saw():
    w = tn.Tensor(np.arange(100.0), requires_grad=True)
    halve = tn.jit(tn.no_grad(lambda: w.__imul__(0.5)))
    halve()
    loss = (w * w).sum()
    assert halve() is w
    loss.backward()
    assert_allclose(w.grad, np.arange(100.0))
    assert_allclose(w.numpy(), np.arange(100.0) / 4)


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_slices_and_loans_of_a_written_tensor_see_the_write():
    counts = tn.Tensor(np.zeros(4))

    @tn.jit
    def bump(seen):
        counts[:2] += 1
        return seen * 1

    assert_allclose(bump(tn.Tensor([5.0, 5.0])), [5, 5])
    front = counts[:2]
    assert_allclose(bump(front), [2, 2])
    loan = counts.data
    bump(tn.Tensor([5.0, 5.0]))
    assert loan[0] == front[0].item() == 3


def test_arguments_that_become_one_tensor():
    @tn.jit
    def f(a, b):
        a += 1
        return a * b

    a, b = tn.Tensor(X), tn.Tensor(X)
    assert_allclose(f(a, b), (X + 1) * X)
    assert_allclose(f(b, b), (X + 1) ** 2)
    assert_allclose(f(a, b), (X + 2) * (X + 1))


def test_gradients_add_up_and_follow_freezing():
    def run(wrap):
        a, b = tn.Tensor(X, requires_grad=True), tn.Tensor(X, requires_grad=True)

        def f(x):
            ((a + b) * x).sum().backward()
            a.grad *= 0.5

        f = wrap(f)
        f(X)
        held = a.grad
        f(X)
        b.requires_grad = False
        f(X)
        b.requires_grad, b.grad = True, None
        f(X)
        assert held is a.grad
        return a.grad, b.grad

    assert_allclose(run(tn.jit), run(lambda f: f))


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_a_tracked_result_can_still_be_differentiated():
    w = tn.Tensor(X, requires_grad=True)
    f = tn.jit(lambda x: (w * x).sum())
    for _ in range(2):
        f(X).backward()
    assert_allclose(w.grad, 2 * X)
    with pytest.raises(tn.JitError, match="no_grad"):
        f.program(X)
    with tn.no_grad():
        assert not f(X).requires_grad
    assert f.compilations == 1
    assert_allclose(tn.grad(tn.jit(lambda x: (x * x).sum()))(X), 2 * X)


def test_a_loss_comes_back_as_from_the_plain_call():
    w = tn.Tensor(X, requires_grad=True)

    @tn.jit
    def f():
        loss = (w * w).sum()
        loss.backward()
        return {"loss": loss, "count": 3}

    result = f()
    assert (float(result["loss"]), result["loss"].requires_grad, result["count"]) == (14, True, 3)
    with pytest.raises(tn.GraphError, match="retain_graph"):
        result["loss"].backward()


def test_print_runs_only_while_recording(capsys):
    f = tn.jit(lambda x: print(f"{x.sum():.1f}") or x * 2)
    with pytest.warns(tn.JitWarning, match="prints or logs only while") as caught:
        for _ in range(3):
            f(X)
    assert len(caught) == f.compilations == 1
    assert capsys.readouterr().out == "6.0\n"


def test_one_compiled_function_inside_another():
    scale = [2.0]
    inner = tn.jit(lambda x: x * scale[0])
    outer = tn.jit(lambda x: inner(x) + 1)
    agree(outer, X)
    scale[0] = 3.0
    agree(outer, X)
    assert outer.compilations == 2


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_seeding_inside_the_function_gives_the_plain_result():
    from tinygrad_nn.ops.creation import uniform_like

    f = tn.jit(lambda x: tn.manual_seed(3) or uniform_like(x))
    tn.manual_seed(3)
    first = f(X)
    assert np.array_equal(first, f(X))


def test_tensors_that_are_read_after_their_own_update_is_ready():
    def history(wrap):
        A, B, v = (
            tn.Tensor(np.arange(144.0).reshape(12, 12)),
            tn.Tensor(np.eye(12)),
            tn.Tensor(np.arange(20.0)),
        )

        @wrap
        def shuffle():
            old = A.copy()
            A[...], B[...], v[...] = B + 1, A.T / 2, v[::-1] * 2
            return old @ old

        return [shuffle() for _ in range(4)], A, B, v

    assert_same(history(tn.jit), history(lambda f: f))


def test_an_update_waits_for_all_that_can_fail():
    counts, table = tn.Tensor(np.zeros(5)), tn.Tensor(X)

    @tn.jit
    def count_and_look_up(i):
        counts.data += 1
        return table[i]

    for _ in range(3):
        count_and_look_up(np.array([0]))
    with pytest.raises(IndexError):
        count_and_look_up(np.array([2**40]))
    assert counts.tolist() == [4] * 5  # as in the plain call, and not one step more


def test_text_of_a_large_value_shows_its_real_entries(capsys):
    with pytest.warns(tn.JitWarning, match="prints"):
        tn.jit(lambda x: print(f"{(x + 1).max():.0f}") or x * 2)(np.ones(20_000))
    assert capsys.readouterr().out == "2\n"


def test_a_users_op_may_have_the_name_of_one_of_ours():
    @tn.op(x=lambda g: g, y=lambda g: -g)
    def add(x, y):
        return x - y

    f = tn.jit(lambda x, n: x * add(tn.Tensor(n), 1.0))
    for n in (2.0, 3.0, 4.0):
        agree(f, X, n)
