"""A call is compiled only if all that it did is known to be safe. Ordinary training steps are."""

import cProfile
import dataclasses
import functools
import io
import logging
import os
import random
import sys
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tests.compiler.comparing import assert_same
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

X = np.array([1.0, 2.0, 3.0])
LOG = logging.getLogger(__name__)


def assert_runs_plain(function, reason, *args):
    """It warns once, with the reason and a line of this file. Returns the results of three calls."""
    compiled = tn.jit(function)
    with pytest.warns(tn.JitWarning, match=reason) as caught:
        results = [compiled(*args) for _ in range(3)]
    assert [(warning.filename, "plain Python" in str(warning.message)) for warning in caught] == [
        (__file__, True)
    ]
    assert compiled.compilations == 0
    return results


def test_each_call_to_the_outside_is_made_exactly_once(tmp_path):
    lines, path, rng = io.StringIO("1\n2\n3\n"), tmp_path / "log", np.random.default_rng(0)

    def append(x):
        with open(path, "a", encoding="utf-8") as file:
            file.write("+")
        return x

    assert assert_runs_plain(lambda: float(next(lines)), "lines") == [1, 2, 3]
    assert assert_runs_plain(lambda: rng.random(), "rng") == np.random.default_rng(0).random(3).tolist()
    assert_runs_plain(append, "open", X)
    assert path.read_text() == "+++"


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda path: np.load(f"{path}.npy"), "np.load"),
        (lambda path: tn.save({"x": X}, path), "tn.save"),
        (lambda path: X.tofile(path), "tofile"),
        (lambda path: Path(path).exists(), "Path"),
        (lambda path: os.path.exists(path), "os.path.exists"),
        (lambda path: [os][0].getpid(), "getpid"),
        (lambda path: len(os.environ.get("HOME", "")), "os.environ"),
        (lambda path: time.time(), "time.time"),
        (lambda path: random.random(), "random.random"),
        (lambda path: np.random.default_rng().random(), "default_rng"),
        (lambda path: LOG.isEnabledFor(logging.INFO), "isEnabledFor"),
        (lambda path: nn.Linear(2, 2).weight.numpy(), "generator"),
        (lambda path: (masked * 2).sum(), "masked"),
    ],
)
def test_what_is_not_on_the_list_runs_plain(function, reason, tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert_runs_plain(function, reason, str(tmp_path / "x"))


masked = np.ma.array(X, mask=[0, 1, 0])


def test_handlers_do_nothing_once_the_recording_has_been_stopped():
    rows, done = iter(range(1, 9)), []

    def step():
        try:
            return next(rows)
        except:  # noqa: E722
            return next(rows)
        finally:
            done.append(1)

    assert (assert_runs_plain(step, "rows"), done) == ([1, 2, 3], [1, 1, 1])


def factor(K):
    try:
        return np.linalg.cholesky(K)
    except np.linalg.LinAlgError:
        return np.linalg.cholesky(K + 3 * np.eye(2))


@pytest.mark.parametrize("scales", [(-1, 1, -1), (1, -1, 1)])
def test_an_except_branch_is_taken_only_when_it_should_be(scales):
    compiled = tn.jit(factor)
    with pytest.warns(tn.JitWarning):
        for scale in scales:
            assert_allclose(compiled(scale * np.eye(2)), factor(scale * np.eye(2)))


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_errors_that_are_asked_for_are_raised_from_inside_and_from_outside():
    def inside(x, block):
        with block():
            return np.log(x)

    for block in functools.partial(np.errstate, all="raise"), tn.detect_anomaly:
        within, around = tn.jit(functools.partial(inside, block=block)), tn.jit(np.log)
        within(tn.Tensor(X)), around(tn.Tensor(X))
        with pytest.raises(FloatingPointError):
            within(tn.Tensor(-X))
        with pytest.raises(FloatingPointError), block():
            around(tn.Tensor(-X))


def test_the_rule_holds_under_a_profiler_and_a_debugger_and_leaves_them_running():
    def probe():
        assert_runs_plain(lambda: time.time(), "time.time")
        compiled = tn.jit(lambda x: x * 2)
        return compiled(X)[0], compiled.compilations

    def debugger(frame, event, arg):
        if frame.f_code.co_name == "breakpoint_here":
            results.append(probe())  # as at a debugger's prompt, where Python traces nothing

    def breakpoint_here():
        results.append(probe())

    results, previous = [cProfile.Profile().runcall(probe)], sys.gettrace()
    sys.settrace(debugger)
    try:
        breakpoint_here()
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(previous)
    assert results == [(2, 1)] * 3


def test_only_what_was_read_is_guarded():
    vocab, log = {str(i): i for i in range(30_000)}, io.StringIO()

    def f(x, debug=False):
        if debug:
            plt.plot(x), log.write("!")
        return x * vocab["7"] / len(vocab) + vocab.get("x", 0) + ("y" in vocab)

    compiled = tn.jit(f)
    for key, compilations in ("0", 1), ("1", 1), ("7", 2), ("x", 3), ("y", 4):
        vocab[key] = -1
        assert_allclose(compiled(X), f(X))
        assert compiled.compilations == compilations


@pytest.mark.parametrize("rows", [5, 10_000])
def test_a_captured_array_is_indexed_by_an_argument_at_any_size(rows, never_plain):
    data, labels, scale = np.ones((rows, 4)), np.arange(rows), np.array([2.0])
    f = tn.jit(lambda ix: data[ix].sum() * float(scale[0]) + labels[ix].sum())
    for ix in [0, 1], [3, 4]:
        data[3] = 5
        assert f(np.array(ix)) == data[ix].sum() * 2 + sum(ix)
    assert f.compilations == 1


def test_a_branch_on_a_changing_number_needs_one_program_for_each_way(never_plain):
    def f(x, step):
        return x * (step % 4 == 0) * 0.5 ** (step // 1000) + step

    compiled = tn.jit(f)
    for step in range(50):
        assert_same(compiled(X, step), f(X, step))
    assert compiled.compilations == 3


def test_a_formula_in_the_learning_rate_raises_as_in_python():
    opt = optim.SGD([nn.Parameter(X)], lr=0.5)
    f = tn.jit(lambda x: x * (1 / opt.param_groups[0]["lr"]))
    assert f(X)[0] == 2
    opt.param_groups[0]["lr"] = 0.0
    with pytest.raises(ZeroDivisionError):
        f(X)


@pytest.mark.parametrize(
    "show",
    [
        lambda x: print("sum", x.sum().item(), f"{x[0]:.1f}"),
        lambda x: print(x, file=sys.stderr, flush=True),
        lambda x: LOG.warning("sum %s", x.sum()),
        lambda x: logging.getLogger("other").info("one step"),
    ],
)
def test_print_and_logging_compile_with_one_warning(show, never_plain):
    f = tn.jit(lambda x: (show(x), x * 2)[1])
    with pytest.warns(tn.JitWarning, match="only while it is being recorded") as caught:
        assert [f(X)[0], f(X + 1)[0], f(X[:2])[0]] == [2, 4, 2]
    assert (len(caught), f.compilations) == (1, 2)


@dataclasses.dataclass(frozen=True)
class Settings:
    accumulate: int = 2
    clip: float = 0.5
    decay: float = 0.9
    folder: Path = Path("runs")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.norm, self.drop = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.25)
        self.heads, self.activation, self.writer = nn.ModuleList([nn.Linear(4, 2)]), "gelu", io.StringIO()

    @property
    def head(self):
        return self.heads[-1]

    def forward(self, x):
        x = getattr(F, self.activation)(self.norm(self.frozen(x)))
        return self.head(self.drop(x)) if isinstance(x, tn.Tensor) and hasattr(self, "drop") else x


def test_an_ordinary_training_step_compiles(backend, never_plain):
    def history(wrap):
        tn.manual_seed(0)
        model, settings, rng = Net(), Settings(), np.random.default_rng(0)
        model.load_state_dict(Net().state_dict())
        model.frozen.requires_grad_(False)
        trained = [p for p in model.parameters() if p.requires_grad]
        opt, averages = optim.AdamW(trained, 0.01), [p.detach().copy() for p in trained]
        schedule = optim.lr_scheduler.CosineAnnealingLR(opt, 20)
        loss_of = functools.partial(F.cross_entropy, label_smoothing=0.1)

        @wrap
        def step(x, y, i):
            loss = loss_of(model(x), y) / settings.accumulate
            loss.backward()
            if (i + 1) % settings.accumulate == 0:
                nn.utils.clip_grad_norm_(trained, settings.clip)
                opt.step()
                opt.zero_grad()
                with tn.no_grad():
                    for average, p in zip(averages, trained, strict=True):
                        average[...] = settings.decay * average + (1 - settings.decay) * p
            return loss

        losses = []
        for i in range(20):
            losses.append(step(rng.random((8, 3), np.float32), rng.integers(2, size=8), i).detach())
            schedule.step()
        assert getattr(step, "compilations", 3) == 3
        return losses, averages

    assert_same(history(tn.jit), history(lambda f: f), slack=10)


def test_a_function_with_no_source_file_compiles_and_is_guarded(never_plain):
    scope = {"np": np, "k": 2.0}
    exec("def g(x): return x * k\ndef f(x):\n    import math\n    return g(np.sqrt(x)) * math.e", scope)
    compiled = tn.jit(scope["f"])
    for scope["k"] in 2.0, 3.0, 4.0:
        assert_allclose(compiled(X), scope["f"](X))


def test_a_cached_helper_gives_the_plain_result():
    table = functools.cache(lambda n: np.arange(n))
    f = tn.jit(lambda x: x * table(len(x)))
    with warnings.catch_warnings(action="ignore"):
        assert [f(X)[2] for _ in range(3)] == [6, 6, 6]
