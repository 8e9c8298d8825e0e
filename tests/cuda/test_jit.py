"""tn.jit on "cuda" gives what the plain call does. On the stand-in, the real kernels run on the CPU."""

import os
import shutil

import numpy as np
import pytest

import tinygrad_nn as tn
from benchmarks.libraries import LIBRARIES
from benchmarks.workloads import WORKLOADS
from tests.compiler.comparing import assert_same, places_of_arrays
from tests.compiler.conftest import never_plain  # noqa: F401 (a fixture)
from tests.compiler.test_programs import LINKS
from tests.cuda import emulator, stand_in
from tests.ops.test_registry import Call
from tinygrad_nn import nn, optim
from tinygrad_nn.compiler.cuda import BACKEND, executable, kernels, products, scheduling
from tinygrad_nn.compiler.loops.instructions import INSTRUCTIONS
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.nn import functional as F
from tinygrad_nn.trees import map_leaves

EFFORT = int(os.environ.get("TINYGRAD_NN_EFFORT", "1"))
rng = np.random.default_rng(0)
compiled_only = pytest.mark.usefixtures("never_plain")


@pytest.fixture(autouse=True)
def compiler(cupy):
    if cupy is stand_in and not shutil.which("g++"):
        pytest.skip("the stand-in needs g++ to run kernels")


def on_gpu(x):
    return tn.Tensor(tn.to(x, "cuda"))


def to_host(tree):
    return map_leaves(lambda x: tn.to(x, "cpu"), tree)


def assert_compiles_right(function, *calls, slack=1):
    """The first call launches kernels one by one, and later ones replay graphs."""
    compiled = tn.jit(function)
    for args in (*calls, calls[0]):
        tn.manual_seed(0)
        plain = function(*args)
        tn.manual_seed(0)
        assert_same(to_host(compiled(*args)), to_host(plain), slack)
    assert compiled.compilations == 1
    return compiled


def listing(compiled, *args):
    return str(compiled.program(*args))


# Ops that have loops, and a few that are decomposed into them or left to CuPy. More effort takes all.
OPS = sorted({name for name, op in REGISTRY.items() if EFFORT > 1 or op in BACKEND.primitives} - {"transfer"})
OPS += ["softmax", "uniform_like", "cumsum"]


@compiled_only
@pytest.mark.parametrize("seed", range(EFFORT))
@pytest.mark.parametrize("names", [OPS[i : i + 12] for i in range(0, len(OPS), 12)], ids=lambda x: x[0])
def test_ops_and_their_gradients(names, seed):
    calls = [Call(REGISTRY[name], seed) for name in names]
    dtype = (np.float64, np.float32)[seed % 2]

    def arguments(call):
        arrays = {i: np.asarray(call.args[i]) for i in places_of_arrays(call.op, call.args)}
        return {i: on_gpu(x.astype(dtype) if x.dtype.kind == "f" else x) for i, x in arrays.items()}

    def values_and_gradients(given):
        results = []
        for call, arrays in zip(calls, given, strict=True):
            tensors = {i: tn.Tensor(x, requires_grad=i in call.places) for i, x in arrays.items()}
            out = call.op(*[tensors.get(i, arg) for i, arg in enumerate(call.args)])
            if out.requires_grad:
                np.sum(out * out).backward()
            results.append((out.detach(), [tensor.grad for tensor in tensors.values()]))
        return results

    assert_compiles_right(values_and_gradients, [list(map(arguments, calls))], slack=10)


@compiled_only
@pytest.mark.parametrize("seed", range(4 * EFFORT))
def test_random_programs(monkeypatch, seed):
    drawn = np.random.default_rng(seed)
    links, shape = drawn.integers(len(LINKS), size=7), drawn.integers(1, (70, 40))
    if seed % 2:  # small arrays go the way of large ones
        monkeypatch.setattr(products, "BLAS_VOLUME", 0)
        monkeypatch.setattr(executable, "LARGE_INPUT", 64)
        monkeypatch.setattr(scheduling, "LONG_RUN", 2)

    def cost(x, y):
        values, rng = [y, x], np.random.default_rng(0)
        for link in links:
            values.append(LINKS[link](values[-1], values[rng.integers(len(values))], rng))
        return (values[-1] * np.cos(values[len(values) // 2])).sum()

    calls = [[on_gpu(x) for x in pair] for pair in drawn.normal(size=(2, 2, *shape))]
    assert_compiles_right(tn.value_and_grad(cost, (0, 1)), *calls, slack=20)


@compiled_only
def test_nan_inf_and_whole_numbers_are_as_in_numpy():
    def edges(x, n):
        floats = [np.maximum(x, x[::-1]), np.minimum(x, 0), np.sign(x), 1 / abs(x), tn.sigmoid(x), x.max()]
        flags = [
            np.isfinite(x),
            ~(x > 0),
            ~(x > 0).astype(np.uint8),
            x.astype(bool),
            (x > 0).any(),
            (x > 0).all(),
        ]
        return floats, flags, [np.where(x > 0, np.log(x), 0), np.argmax(x), n.min(), n * -3, (n > 0).sum()]

    x = on_gpu(np.array([1.5, -0.0, np.inf, np.nan, -np.inf, -800.0, 800.0, 0.0]))
    assert_compiles_right(edges, [x, on_gpu(np.array([2**40, -7, 0]))])


@compiled_only
def test_sums_of_every_layout():
    """By one thread, by a team along or across rows, and in pieces over several blocks."""

    def sums(tall, cube):
        wide = tall.reshape(2, -1)
        long = [tall.sum(), tall.sum(0), tall.sum(1), wide.max(1), (tall * tall).mean(0), tall.T.min()]
        return long, [cube.sum(axis) for axis in (0, 1, 2, (0, 2), (0, 1))]

    calls = [[on_gpu(rng.normal(size=shape)) for shape in [(24_002, 3), (7, 45, 37)]] for _ in range(2)]
    assert_compiles_right(sums, *calls)


@compiled_only
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_every_layout_in_cublas(cupy, monkeypatch, dtype):
    monkeypatch.setattr(products, "BLAS_VOLUME", 0)

    def all_products(a, b, stack):
        matrices = [a @ b, b.T @ a.T, a.T @ a, a @ a.T, a[::-1] @ b[:, 1:], a[:, ::2] @ b[1:3], a @ b[:, 0]]
        return matrices, stack @ b, a.T @ stack, stack @ stack.mT, stack[:, None] @ stack.mT, a[0] @ stack.mT

    args = [on_gpu(rng.normal(size=shape).astype(dtype)) for shape in [(3, 4), (4, 5), (2, 3, 4)]]
    assert listing(assert_compiles_right(all_products, args), *args).count("product in BLAS") == 10


SMALL = {
    "xnor": {},
    "digits-mlp": {},
    "rnn": {"steps": 4},
    "scalar": {"ops": 150},
    "mnist-ae": {"visible": 128, "hidden": 96, "rows": 90},
    "lenet": {"rows": 2, "channels": (2, 3)},
}


@compiled_only
@pytest.mark.parametrize("name", SMALL)
def test_training_steps(name):
    workload = WORKLOADS[name](**SMALL[name], dtype=np.float64)
    compiled, plain = (
        LIBRARIES["tn.jit"](workload, "adam", "cuda"),
        LIBRARIES["tinygrad-nn"](workload, "adam"),
    )
    for _ in range(4):
        compiled.call()
        plain.call()
    assert_same(compiled.results(), plain.results(), slack=100)


def trainer(wrap, dropout=0.0):
    tn.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 4), nn.ReLU(), nn.Dropout(dropout), nn.Linear(4, 3)).to("cuda")
    optimiser = optim.Adam(model.parameters(), lr=0.01)

    @wrap
    def step(X, y):
        optimiser.zero_grad()
        loss = F.cross_entropy(model(X), y)
        loss.backward()
        optimiser.step()
        return loss

    return model, optimiser, step


def batch():
    return rng.normal(size=(6, 5)).astype(np.float32), rng.integers(3, size=6)


@compiled_only
@pytest.mark.parametrize("placed", [on_gpu, np.asarray], ids=["tensors", "plain arrays"])
def test_new_batches_dropout_and_a_changing_learning_rate(placed):
    batches = [tuple(map(placed, batch())) for _ in range(5)]

    def train(wrap):
        model, optimiser, step = trainer(wrap, dropout=0.3)
        losses, held = [], []
        for X, y in batches:
            losses.append(step(X, y))
            held.append(model[0].weight.detach())  # neither may be overwritten later
            optimiser.param_groups[0]["lr"] *= 0.5
        assert getattr(step, "compilations", 0) <= 2  # Adam's first step makes its state
        return to_host([[loss.detach() for loss in losses], held, model[3].bias.grad])

    assert_same(train(tn.jit), train(lambda step: step))


def test_a_bad_label_is_an_error_and_changes_nothing():
    (model, _, step), (twin, _, plain) = trainer(tn.jit), trainer(lambda step: step)
    X, y = map(on_gpu, batch())
    for _ in range(3):
        step(X, y), plain(X, y)
    with pytest.raises(ValueError, match="label"):
        step(X, y + 2)
    step(X, y), plain(X, y)
    assert_same(to_host(list(model.state_dict().values())), to_host(list(twin.state_dict().values())))


@compiled_only
def test_a_compiled_update_leaves_saved_windows_as_they_were():
    x, k = on_gpu(np.arange(4.0)), tn.Tensor(tn.to(np.ones(2), "cuda"), requires_grad=True)

    @tn.jit
    def double():
        x[...] = 2 * x

    double(), double()
    J = np.sum(np.lib.stride_tricks.sliding_window_view(x, 2) * k)
    double()
    J.backward()
    assert k.grad.tolist() == [12, 24]


@compiled_only
def test_large_inputs_are_read_in_place_at_any_address(monkeypatch):
    for module, name, value in [(executable, "LARGE_INPUT", 64), (executable, "MOST_GRAPHS", 2)]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(products, "BLAS_VOLUME", 0)
    inputs = [on_gpu(rng.normal(size=(4, 4))) for _ in range(3)]
    calls = [[x] for x in (*inputs, inputs[0].T, *inputs)]
    assert_compiles_right(lambda x: (np.tanh(x @ x), np.cumsum(x[::-1], axis=0), x * 1), *calls)


@compiled_only
def test_more_arrays_than_one_launch_can_take(monkeypatch):
    monkeypatch.setattr(executable, "MOST_ARGUMENTS", 3)
    arrays = [on_gpu(rng.normal(size=size)) for size in range(1, 9)]
    assert_compiles_right(lambda xs: [np.exp(x) for x in xs], [arrays])


@compiled_only
def test_host_and_device_in_one_program():
    def mixed(x, host, index):
        return np.sum(x[index] * host.to("cuda")).to("cpu") + np.cumsum(host), x * np.arange(3.0)

    assert_compiles_right(mixed, [on_gpu(rng.normal(size=3)), tn.Tensor([1.0, 2.0]), np.array([2, 0])])


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_a_function_that_moves_its_own_inputs():
    compiled = tn.jit(lambda x: np.tanh(x.to("cuda") * 2).sum())
    for x in rng.normal(size=(3, 4)):
        result = compiled(tn.Tensor(x))
        assert result.device == "cuda" and result.item() == pytest.approx(np.tanh(2 * x).sum())


@compiled_only
def test_large_convolutions_are_left_to_cupy(monkeypatch):
    monkeypatch.setattr(scheduling, "LARGEST_IMAGES", 10)
    args = [on_gpu(rng.normal(size=shape)) for shape in [(2, 2, 5, 5), (3, 2, 2, 2)]]
    slopes = tn.grad(lambda x, w: np.sum(F.conv2d(x, w) ** 2), (0, 1))
    assert "through CuPy" in listing(assert_compiles_right(slopes, args), *args)


def test_a_steady_step_is_graphs_and_one_look_at_the_failure_flag(cupy):
    _, _, step = trainer(tn.jit)
    X, y = map(on_gpu, batch())
    for _ in range(3):
        step(X, y)
    if cupy is stand_in:
        before = (stand_in.traffic.elements, stand_in.traffic.waits)
        step(X, y)
        assert (stand_in.traffic.elements, stand_in.traffic.waits) == (before[0] + 1, before[1] + 1)
    text = listing(step, X, y)
    assert "through CuPy" not in text and text.endswith("in 2 CUDA graphs")


def test_every_function_of_the_loops_has_a_formula():
    assert kernels.FORMULAS.keys() >= set(INSTRUCTIONS.values())


def test_nvrtc_compiles_what_the_stand_in_ran(cupy):
    """It needs no GPU: only the packages that come with CuPy."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="NVRTC comes with the extra `cuda`")
    try:
        nvrtc.nvrtcVersion()
    except RuntimeError as error:
        pytest.skip(f"NVRTC comes with the extra `cuda`: {error}")
    assert_compiles_right(np.tanh, [on_gpu(np.ones(3))])
    while emulator.sources:
        _, program = nvrtc.nvrtcCreateProgram(emulator.sources.pop().encode(), b"kernels.cu", 0, [], [])
        options = [b"--gpu-architecture=sm_90", b"--std=c++17", b"-ftz=true"]  # CuPy's, for an H100
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
