"""tn.save and tn.load."""

import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import save_file

import tinygrad_nn as tn
from tinygrad_nn import checkpoint, data, nn, optim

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
