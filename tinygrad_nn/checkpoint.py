"""Checkpoints, as safetensors files. Nothing is pickled, so loading one runs no code.

Each array is stored under its keys joined by dots, so a model's `state_dict` is a file that PyTorch reads
as it is. The metadata holds the format's version, and as JSON the nesting and all that is not an array.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open
from safetensors.numpy import save_file

from .engine import Array, Tensor, is_array
from .ops.conversions import on_host
from .randomness import generator

VERSION = 1
VERSION_KEY = "tinygrad_nn.format_version"
LAYOUT_KEY = "tinygrad_nn.layout"
DEEPEST = 100  # levels of nesting: load stays well within Python's limit on recursion


def save(state: Mapping[Any, Any], path: str | os.PathLike[str]) -> None:
    """Writes a dict of arrays, Tensors, numbers and text, in which dicts, lists and tuples may nest.

    The file appears whole or not at all, so an interrupted save leaves the old one as it was. What `load`
    could not read back is refused.

    >>> model = nn.Linear(2, 1)
    >>> tn.save({"model": model.state_dict(), "epoch": 3}, "run.safetensors")
    """
    if not isinstance(state, Mapping):
        raise TypeError(
            f"save takes a dict and then a path, not a {type(state).__name__}: "
            "tn.save(model.state_dict(), path)."
        )
    arrays: dict[str, Array] = {}
    layout = json.dumps(pack(state, (), arrays))
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():  # renaming would put a file in a pipe's or a device's place
        error, kind = (IsADirectoryError, "a folder") if target.is_dir() else (OSError, "a pipe or a device")
        raise error(f"{path} is {kind}. Give the name of a file, such as model.safetensors.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no folder {target.parent}. Make it first.")
    # On Windows, tempfile would try for ever in a folder that the user may not write to.
    folder = target.with_name(f".saving-{uuid.uuid4()}")
    draft = folder / "draft"
    ordinary = folder / "ordinary"
    try:
        folder.mkdir(0o700)
        # Hugging Face's loaders want "format" to say whose layouts the weights have.
        save_file(arrays, draft, {"format": "pt", VERSION_KEY: str(VERSION), LAYOUT_KEY: layout})
        # A draft that safetensors cannot open must not replace the old file.
        with safe_open(draft, "numpy"), draft.open("rb+") as file:
            os.fsync(file.fileno())
        ordinary.touch()  # safetensors makes files that only their owner can read
        shutil.copymode(target if target.exists() else ordinary, draft)
        draft.replace(target)
    except OSError as error:  # it names the draft, or no file at all
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    except SafetensorError as error:
        if code := re.search(r"(?:os error|code:) (\d+)", str(error)):
            # On Windows this is a system error code, which OSError takes as its last argument.
            number = int(code[1])
            raise OSError(number, str(error), str(path), number) from None
        raise ValueError(
            f"Cannot save {path} ({error}). A checkpoint has room for 100 MB of keys, numbers and text "
            "outside arrays. Turn long lists into arrays, with np.array(values)."
        ) from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def pack(value: Any, keys: tuple[Any, ...], arrays: dict[str, Array]) -> Any:
    """The value as JSON can hold it. Its arrays go into `arrays`, and their names replace them."""
    name = ".".join(map(str, keys))
    if len(keys) > DEEPEST:
        raise ValueError(f"{keys[0]!r} contains itself, or nests over {DEEPEST} levels deep. Flatten it.")
    if isinstance(value, np.generic) and value.dtype.kind in "fiub":
        value = value.item()
    if isinstance(value, str) and re.search(r"[\ud800-\udbff][\udc00-\udfff]", value):
        raise ValueError(f"{name!r} holds two surrogates that would load as one character. Encode it first.")
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        if not keys_round_trip(value):
            raise TypeError(
                f"The keys of {name or 'the state'!r} must be distinct numbers, text, None or tuples of "
                "those. For a Tensor, use its name in model.named_parameters(), or save opt.state_dict()."
            )
        return {"dict": [[pack(key, keys, {}), pack(x, (*keys, key), arrays)] for key, x in value.items()]}
    if isinstance(value, list | tuple):
        items = [pack(x, (*keys, i), arrays) for i, x in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):  # np.ma is slow to import
        raise TypeError(f"{name!r} would lose its mask. Save its .filled() and its .mask as two arrays.")
    array = value.numpy() if isinstance(value, Tensor) else value
    if hasattr(array, "__array__") or is_array(array):
        array = np.asarray(on_host(array), order="C")  # safetensors writes the memory in its own order
    if not is_array(array) or array.dtype.kind not in "fiub" or array.dtype.itemsize > 8:
        repair = "Save its .state_dict()." if hasattr(value, "state_dict") else "Convert it, or leave it out."
        kind = f"an array of {array.dtype}" if is_array(array) else f"a {type(value).__name__}"
        raise TypeError(f"A checkpoint holds real arrays, numbers and text, but {name!r} is {kind}. {repair}")
    name = name.encode(errors="backslashreplace").decode()  # UTF-8 cannot hold a lone surrogate
    while name in arrays or name == "__metadata__":  # {"a.b": x} and {"a": {"b": y}} may both be in one dict
        name += "'"
    arrays[name] = array
    return {"array": name}


def keys_round_trip(mapping: Mapping[object, object]) -> bool:
    """Whether the keys come back as keys, and no two of them as the same one."""
    try:
        return len(set(unpack(json.dumps(pack([*mapping], ("a key",), {})), {}))) == len(mapping)
    except (KeyError, TypeError):
        return False


def unpack(layout: str, arrays: dict[str, Array]) -> Any:
    """The value that `pack` was given, from its JSON text."""
    makers: dict[str, Callable[..., object]] = {"array": arrays.__getitem__, "tuple": tuple, "dict": dict}

    def decode(entry: dict[str, object]) -> object:
        ((kind, content),) = entry.items()
        return makers[kind](content)

    return json.loads(layout, object_hook=decode)


def load(path: str | os.PathLike[str]) -> dict[Any, Any]:
    """Reads what `save` wrote, or any safetensors file, with NumPy arrays for its tensors.

    >>> tn.save({"W": np.ones(2), "epoch": 3}, "run.safetensors")
    >>> tn.load("run.safetensors")
    {'W': array([1., 1.]), 'epoch': 3}
    """
    file = Path(path).expanduser()
    with file.open("rb") as opened:  # Python's own errors say best why a path cannot be read
        start = opened.read(64)
    try:
        with safe_open(file, "numpy") as stored:
            metadata = stored.metadata() or {}
            if (version := metadata.get(VERSION_KEY, str(VERSION))) != str(VERSION):
                raise ValueError(
                    f"{path} has format version {version}, and this tinygrad-nn reads version {VERSION}. "
                    "Upgrade to a later one: pip install -U tinygrad-nn."
                )
            arrays = read_arrays(stored, file)
    except SafetensorError as error:
        raise ValueError(f"Cannot load {path}: {likely_cause(start)} ({error})") from None
    try:
        return dict(unpack(metadata[LAYOUT_KEY], arrays)) if LAYOUT_KEY in metadata else arrays
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"Cannot load {path}: its metadata is damaged ({error!r}). Save it again.") from None


def read_arrays(stored: Any, file: Path) -> dict[str, Array]:
    types = {name: stored.get_slice(name).get_dtype() for name in stored.keys()}  # noqa: SIM118 (not a dict)
    raw = dict(deserialize(file.read_bytes())) if "BF16" in types.values() else {}
    arrays = {}
    for name, kind in types.items():
        if kind.startswith(("F8_", "F6_", "F4")):
            raise ValueError(f"{file} holds {name!r} as {kind}, which NumPy lacks. Save it as float32.")
        arrays[name] = from_bfloat16(raw[name]) if kind == "BF16" else stored.get_tensor(name)
    return arrays


def from_bfloat16(entry: dict[str, Any]) -> Array:
    """NumPy has no bfloat16, but it is the upper half of a float32."""
    return (np.frombuffer(entry["data"], "<u2").astype("u4") << 16).view("f4").reshape(entry["shape"])


def likely_cause(start: bytes) -> str:
    """The likely reason why a file that starts with these bytes cannot be loaded."""
    if start[8:9] == b"{":
        return "the file is cut short or damaged. Copy or save it again."
    if len(start) < 9:
        return "the file is empty, cut short, or not a safetensors file. Copy or save it again."
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the safetensors file itself. Fetch that with `git lfs pull`."
    if start.startswith((b"PK", b"\x80")):
        return (
            "it is not a safetensors file but a zip or a pickle, as torch.save and np.savez write. In "
            "PyTorch, write it with safetensors.torch.save_file(model.state_dict(), path)."
        )
    return "it is not a safetensors file. Give one that tn.save or the safetensors library wrote."


def get_rng_state() -> dict[str, Any]:
    """The state of the library's random generator, as a dict that `save` can hold.

    >>> tn.save({"epoch": 3, "rng": tn.get_rng_state()}, "run.safetensors")
    """
    return dict(generator().bit_generator.state)


def set_rng_state(state: Mapping[str, Any]) -> None:
    """Makes initial weights, dropout and shuffling continue as they did after `get_rng_state`.

    >>> state = tn.get_rng_state()
    >>> first = next(data.batches(range(9)))
    >>> tn.set_rng_state(state)
    >>> np.array_equal(next(data.batches(range(9))), first)
    True
    """
    checked = np.random.PCG64(0)  # NumPy may take a part of a bad state before it raises
    try:
        checked.state = state  # type: ignore[assignment]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError(
            "set_rng_state takes what tn.get_rng_state() returned. For a seed, write tn.manual_seed(n)."
        ) from None
    generator().bit_generator.state = checked.state
