"""IDX, the format of MNIST: two zero bytes, a type code, the number of axes, their sizes, the values."""

import gzip
import io
import math
import os
import zlib
from pathlib import Path

import numpy as np

DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: "i2", 0x0C: "i4", 0x0D: "f4", 0x0E: "f8"}
GZIP_MAGIC = b"\x1f\x8b"
REPLACE_IT = "Download or copy the file again."


class DataError(ValueError):
    """Data that is missing, cut short or not what its name says.

    >>> data.mnist("no-such-folder")
    Traceback (most recent call last):
    tinygrad_nn.data.idx.DataError: There is no folder no-such-folder. ...
    """


def read_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """The array in an IDX file, gzipped or not, whatever its name says.

    >>> data.write_idx(np.array([[1, 2], [3, 4]], np.uint8), "square.idx.gz")
    >>> data.read_idx("square.idx.gz")
    array([[1, 2],
           [3, 4]], dtype=uint8)
    """
    try:
        with open(path, "rb") as file:
            is_gzipped = file.peek(2).startswith(GZIP_MAGIC)
            return _parse(gzip.GzipFile(fileobj=file) if is_gzipped else file, path)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is cut short or damaged ({error}). {REPLACE_IT}") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path and permissions.") from error


def _parse(file: io.BufferedIOBase, path: str | os.PathLike[str]) -> np.ndarray:
    magic = file.read(4)
    if len(magic) < 4:
        raise DataError(f"{path} is empty or cut short: it has no IDX header. {REPLACE_IT}")
    if magic[:2] != b"\0\0" or magic[2] not in DTYPES:
        raise DataError(
            f"{path} is not an IDX file: it starts with {magic!r}, where IDX has two zero bytes and a type "
            "code. If it is an archive, unpack it; otherwise download it again."
        )
    dtype = np.dtype(">" + DTYPES[magic[2]])
    axes = magic[3]
    shape = tuple(int.from_bytes(file.read(4)) for _ in range(axes))
    header = 4 + 4 * axes

    expected = header + math.prod(shape) * dtype.itemsize
    # Seeking streams through a gzipped file without keeping it, so a false header costs no memory.
    if (actual := file.seek(0, io.SEEK_END)) != expected:
        fault = "is cut short" if actual < expected else "is too long"
        raise DataError(
            f"{path} {fault}: its header gives shape {shape}, which takes {expected:,} bytes, "
            f"and it holds {actual:,}. {REPLACE_IT}"
        )
    file.seek(header)
    values = np.frombuffer(file.read(), dtype)
    try:
        return values.astype(dtype.newbyteorder("=")).reshape(shape)
    except ValueError as error:  # Too many axes, or huge ones beside an empty one.
        raise DataError(
            f"{path} is not an IDX file: no array has its shape ({error}). {REPLACE_IT}"
        ) from error


def write_idx(array: np.ndarray, path: str | os.PathLike[str]) -> None:
    """Write an array as an IDX file, gzipped if the name ends in .gz.

    >>> data.write_idx(np.array([7, 2, 1], np.uint8), "labels-idx1-ubyte")
    """
    codes = {np.dtype(name): code for code, name in DTYPES.items()}
    dtype = array.dtype.newbyteorder("=")
    if dtype not in codes:
        raise DataError(f"IDX cannot hold {dtype}. Use astype with one of {', '.join(map(str, codes))}.")
    header = bytes([0, 0, codes[dtype], array.ndim]) + np.array(array.shape, ">u4").tobytes()
    content = header + array.astype(dtype.newbyteorder(">")).tobytes()
    Path(path).write_bytes(gzip.compress(content, mtime=0) if Path(path).suffix == ".gz" else content)
