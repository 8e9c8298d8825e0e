"""tn.save and tn.load."""

import collections
import enum
import errno
import os
import pickle
import types
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import save_file

import tinygrad_nn as tn
from tinygrad_nn import checkpoint, data, nn, optim
from tinygrad_nn.nn import functional as F

keys = st.sampled_from(["a", "b", "a.b", "0", 0, "", "array", "dict", "__metadata__", "权重"])
dtypes = st.sampled_from(["f2", "f4", "f8", "i1", "u1", "i8", "?"])
shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
laid_out = st.builds(
    lambda x, turn: turn(x),
    arrays.arrays(dtypes, shapes),
    st.sampled_from([np.copy, np.transpose, lambda x: x[::-2] if x.ndim else x]),
)
states = st.recursive(
    laid_out | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.dictionaries(keys, inner) | st.lists(inner) | st.tuples(inner, inner),
    max_leaves=6,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "模型 1.safetensors"


@given(state=st.dictionaries(keys, states))
def test_what_is_saved_comes_back(state, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "state"
    tn.save(state, path)
    with np.printoptions(floatmode="unique"):
        assert repr(tn.load(path)) == repr(state)


class Text(str):
    """Equal only to itself, so that two keys of one dict can have the same letters."""

    __eq__, __hash__ = object.__eq__, object.__hash__


def nested(depth, wrap=lambda inner: {"in": inner}):
    value = np.ones(1)
    for _ in range(depth):
        value = wrap(value)
    return value


def containing_itself():
    value = []
    value += [value, {"again": value}]
    return value


Pair = collections.namedtuple("Pair", "first second")
odd_text = st.text(st.sampled_from("a.'\"\\\0\ud83d\ude00😀"), max_size=3)
odd_atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(),
    st.sampled_from([30, 400, 5000]).map(lambda digits: -(10**digits)),
    odd_text,
    odd_text.map(Text),
    odd_text.map(np.str_),
    arrays.scalar_dtypes().flatmap(arrays.from_dtype),
    st.sampled_from(
        [enum.IntEnum("Level", "LOW").LOW, enum.StrEnum("Mode", "MIN").MIN, np.longdouble(1) / 3]
    ),
    st.sampled_from([b"bytes", 1j, frozenset(), range(2), Path("file")]),
    st.builds(nn.Parameter, st.just([1.0])),
)
odd_keys = keys | st.recursive(odd_atoms, lambda inner: st.tuples(inner, inner), max_leaves=2)
odd_states = st.recursive(
    st.one_of(
        odd_atoms,
        laid_out,
        arrays.arrays(arrays.scalar_dtypes(), shapes),  # of both byte orders
        st.builds(nested, st.integers(0, 600), st.sampled_from([lambda x: {0: x}, lambda x: (x,)])),
        st.builds(containing_itself),
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.builds(Pair, inner, inner),
        st.dictionaries(odd_keys, inner, max_size=3, dict_class=collections.OrderedDict),
        st.dictionaries(odd_keys, inner, max_size=3).map(types.MappingProxyType),
    ),
    max_leaves=3,
)


def assert_whole(loaded, saved):
    if isinstance(saved, Mapping):
        assert type(loaded) is dict
        assert_whole(list(loaded.items()), list(saved.items()))
    elif isinstance(saved, list | tuple):
        assert type(loaded) is (list if isinstance(saved, list) else tuple)
        for pair in zip(loaded, saved, strict=True):
            assert_whole(*pair)
    elif isinstance(saved, np.ndarray | tn.Tensor):
        array = saved.numpy() if isinstance(saved, tn.Tensor) else saved
        np.testing.assert_array_equal(loaded, array.astype(array.dtype.newbyteorder("=")), strict=True)
    elif isinstance(saved, str):
        assert list(loaded) == list(saved)
    else:
        assert loaded == saved or (loaded != loaded and saved != saved)


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
@settings(max_examples=10 * settings().max_examples)
@given(state=st.dictionaries(odd_keys, odd_states, max_size=2))
@example(state={"ema": {nn.Parameter([1.0]): np.ones(1)}})
@example(state={(0, nn.Parameter([1.0])): 1, "w": np.ones(1)})
@example(state={float("nan"): 1, float("NaN"): 2})
@example(state={Text("a"): 1, Text("a"): 2})
@example(state={"text": "\ud83d\ude00"})
@example(state={"text": np.str_("a\0")})
@example(state=nested(300))
def test_a_state_loads_whole_or_is_refused_and_the_old_file_stays(state, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "odd state"
    tn.save({"epoch": 1}, path)
    try:
        tn.save(state, path)
    except (TypeError, ValueError):
        state = {"epoch": 1}
    assert_whole(tn.load(path), state)


@pytest.mark.parametrize(
    "state",
    [
        {"\ud83d": np.ones(1), "\\ud83d": np.zeros(1), "text": "\ude00\ud83d"},
        {(1, ("a", None)): np.ones(1), np.int64(2): 10**400, np.nan: -np.inf},
        {"0-d": np.array(2, ">f8"), "empty": np.ones((0, 3), ">i2")},
        nested(checkpoint.DEEPEST),
    ],
)
def test_odd_states_that_are_accepted(state, path):
    tn.save(state, path)
    assert_whole(tn.load(path), state)


def test_the_released_checkpoint_of_version_1_resumes():
    saved = tn.load(Path(__file__).parent / "released" / "checkpoint-v1.safetensors")
    assert saved.keys() == {"model", "opt", "schedule", "rng", "X", "y", "other", "next_losses"}
    assert_whole(saved["other"], {"δ": (1, None, True), 7: [0.5, "text"]})
    layers = nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.25), nn.Linear(8, 3)
    model = nn.Sequential(*layers)
    opt = optim.AdamW(model.parameters(), lr=0.05)
    schedule = optim.lr_scheduler.StepLR(opt, 2, 0.5)
    for name, part in {"model": model, "opt": opt, "schedule": schedule}.items():
        part.load_state_dict(saved[name])
    tn.set_rng_state(saved["rng"])
    losses = []
    for _ in range(4):
        opt.zero_grad()
        (loss := F.cross_entropy(model(saved["X"]), saved["y"])).backward()
        opt.step()
        schedule.step()
        losses.append(loss.item())
    np.testing.assert_allclose(losses, saved["next_losses"], rtol=0, atol=1e-4)


def test_tensors_and_other_byte_orders_come_back_as_writable_arrays(path):
    tn.save({"w": nn.Parameter([[1.0, 2.0]]).T, "big": np.arange(3, dtype=">i4")}, str(path))
    loaded = tn.load(path)
    loaded["w"] += 1
    np.testing.assert_equal(loaded, {"w": np.array([[2], [3]]), "big": np.arange(3)})


@pytest.mark.parametrize("wrap", [lambda step: step, tn.jit], ids=["plain", "compiled"])
def test_a_run_with_dropout_and_shuffling_goes_on_as_without_the_break(path, wrap):
    def start():
        model = nn.Sequential(nn.Linear(3, 5), nn.Dropout(), nn.Linear(5, 1))
        opt = optim.SGD(model.parameters(), lr=0.1, momentum=0.5)

        @wrap
        def step(X):
            opt.zero_grad()
            (loss := np.mean(model(X) ** 2)).backward()
            opt.step()
            return loss

        return model, opt, lambda: [step(batch).item() for batch in data.batches(X, size=3)]

    X = np.random.default_rng(0).random((9, 3), np.float32)
    model, opt, epoch = start()
    epoch()
    tn.save({"model": model.state_dict(), "opt": opt.state_dict(), "rng": tn.get_rng_state()}, path)
    unbroken = epoch()
    (model, opt, epoch), saved = start(), tn.load(path)
    model.load_state_dict(saved["model"])
    opt.load_state_dict(saved["opt"])
    tn.set_rng_state(saved["rng"])
    np.testing.assert_allclose(epoch(), unbroken, rtol=1e-5)


@pytest.mark.parametrize(
    "state", [7, np.zeros(5056, np.uint8), {}, {"bit_generator": "PCG64", "state": {"state": 1, "inc": 1}}]
)
def test_a_foreign_rng_state_changes_nothing(state):
    before = tn.get_rng_state()
    with pytest.raises(ValueError, match="manual_seed"):
        tn.set_rng_state(state)
    assert tn.get_rng_state() == before


def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def interrupted(arrays, draft, metadata):
        draft.write_bytes(b"half")
        raise KeyboardInterrupt

    tn.save({"epoch": 1}, path)
    monkeypatch.setattr(checkpoint, "save_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tn.save({"epoch": 2}, path)
    assert tn.load(path) == {"epoch": 1}
    assert list(path.parent.iterdir()) == [path]


def test_a_write_that_runs_out_of_room_names_the_path(path):
    resource = pytest.importorskip("resource")
    tn.save({"epoch": 1}, path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match=path.name) as caught:
            tn.save({"w": np.ones(10**4)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert (tn.load(path), list(path.parent.iterdir())) == ({"epoch": 1}, [path])


@pytest.mark.parametrize("failing", ["mkdir", "fsync", "chmod"])
def test_a_failure_at_any_stage_names_the_path(failing, path, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patched, pytest.raises(PermissionError, match=path.name):
        patched.setattr(os, failing, refuse)
        tn.save({"epoch": 1}, path)
    assert not list(path.parent.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_permissions_and_links_are_as_for_any_file(path):
    link, plain = path.with_name("latest"), path.with_name("plain")
    plain.touch()
    tn.save({"epoch": 1}, path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    tn.save({"epoch": 2}, link)
    assert (tn.load(path), path.stat().st_mode & 0o777) == ({"epoch": 2}, 0o640)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_not_replaced(path):
    os.mkfifo(path)
    with pytest.raises(OSError, match="a pipe or a device"):
        tn.save({"epoch": 1}, path)
    assert path.is_fifo()


def test_a_file_cut_anywhere_is_called_that(path):
    tn.save(nn.Linear(2, 2).state_dict(), path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short"):
            tn.load(path)


@pytest.mark.parametrize(
    "content, message",
    [
        (pickle.dumps({"weight": [1.0]}), "pickle"),
        (b"PK\x03\x04" + bytes(40), "torch.save"),
        (b"<!DOCTYPE html><title>404</title>", "not a safetensors file"),
        (b"hello", "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\xff" * 8 + b"{}", "damaged"),
    ],
)
def test_a_foreign_file(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        tn.load(path)


@pytest.mark.parametrize(
    "metadata, message",
    [
        ({checkpoint.VERSION_KEY: "2"}, "version 2"),
        ({checkpoint.LAYOUT_KEY: '{"dict": [["w", {"array": "gone"}]]}'}, "damaged"),
        ({checkpoint.LAYOUT_KEY: "[" * 10**5}, "damaged"),
    ],
)
def test_metadata_that_cannot_be_followed(path, metadata, message):
    save_file({"w": np.ones(1)}, path, metadata)
    with pytest.raises(ValueError, match=message):
        tn.load(path)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda path: tn.save(nn.Linear(1, 1), path), TypeError, "state_dict"),
        (lambda path: tn.save(path, {}), TypeError, "then a path"),
        (lambda path: tn.save({"run": {"model": nn.ReLU()}}, path), TypeError, "'run.model'.*state_dict"),
        (lambda path: tn.save({"names": np.array([None])}, path), TypeError, "'names'.*object"),
        (lambda path: tn.save({"x": np.ma.masked_less([1, 2], 2)}, path), TypeError, "'x'.*mask"),
        (lambda path: tn.save({"log": "." * 10**8}, path), ValueError, "into arrays"),
        (lambda path: tn.save({"log": '"' * 3 * 10**7}, path), ValueError, "into arrays"),  # escaped twice
        (lambda path: tn.save({"ema": {nn.Parameter(1.0): 0}}, path), TypeError, "'ema'.*named_parameters"),
        (lambda path: tn.save({"log": containing_itself()}, path), ValueError, "'log' contains itself"),
        (lambda path: tn.save({}, path / "model"), FileNotFoundError, "no folder"),
        (lambda path: tn.save({}, path.parent), IsADirectoryError, "folder"),
        (lambda path: tn.load(path), FileNotFoundError, "safetensors"),
    ],
)
def test_bad_input_writes_nothing(path, call, error, message):
    with pytest.raises(error, match=message):
        call(path)
    assert not list(path.parent.iterdir())


def test_weights_go_both_ways_with_pytorch(path):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    def build(lib):
        return lib.Sequential(lib.Embedding(5, 3), lib.BatchNorm1d(3), lib.GELU(), lib.Linear(3, 2))

    def assert_alike():
        np.testing.assert_allclose(ours(words).numpy(), theirs(torch.tensor(words)).detach(), atol=1e-5)

    ours, theirs, words = build(nn), build(torch.nn), np.arange(5)
    tn.save(ours.state_dict(), path)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert_alike()
    theirs = build(torch.nn).bfloat16()
    safetensors.torch.save_file(theirs.state_dict(), path)
    ours.load_state_dict(tn.load(path))
    theirs.float()
    assert_alike()
