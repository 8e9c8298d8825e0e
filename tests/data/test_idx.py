import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tinygrad_nn import data

WHOLE = b"\0\0\x08\x02" + struct.pack(">2I", 2, 3) + bytes(range(6))


def compress(content):
    """With no time in it, since each process of a parallel run must collect tests with the same names."""
    return gzip.compress(content, mtime=0)


@given(
    arrays(st.sampled_from(["u1", "i1", "i2", ">i4", "f4", "f8"]), array_shapes(min_dims=0, min_side=0)),
    st.sampled_from(["plain", "packed.gz"]),
)
def test_what_is_written_is_read(tmp_path_factory, array, name):
    path = tmp_path_factory.mktemp("idx") / name
    data.write_idx(array, path)
    read = data.read_idx(path)
    np.testing.assert_array_equal(read, array)
    assert read.dtype == array.dtype.newbyteorder("=") and read.flags.writeable


def test_values_are_big_endian(tmp_path):
    (tmp_path / "f").write_bytes(b"\0\0\x0b\x01" + struct.pack(">I2h", 2, 258, -2))
    assert data.read_idx(tmp_path / "f").tolist() == [258, -2]


@pytest.mark.parametrize("name, content", [("unpacked.gz", WHOLE), ("packed", compress(WHOLE))])
def test_the_content_says_whether_it_is_gzipped(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert data.read_idx(tmp_path / name).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_gzip_file_may_have_several_parts(tmp_path):
    (tmp_path / "f").write_bytes(compress(WHOLE[:14]) + compress(WHOLE[14:]))
    assert data.read_idx(tmp_path / "f").tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("content", [WHOLE, compress(WHOLE)], ids=["plain", "gzipped"])
def test_a_file_cut_anywhere_is_refused(tmp_path, content):
    for length in range(len(content)):
        (tmp_path / "f").write_bytes(content[:length])
        with pytest.raises(data.DataError, match=r"cut short.*again"):
            data.read_idx(tmp_path / "f")


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"<!doctype html><title>404</title>", "not an IDX file"),
        (compress(b"label,pixel0\n"), "not an IDX file"),
        (b"\0\0\x07\x01\0\0\0\0", "not an IDX file"),
        (b"\0\0\x08\xff" + bytes(4 * 255), "not an IDX file"),
        (b"\0\0\x08\x04" + struct.pack(">4I", 0, *[2**32 - 1] * 3), "not an IDX file"),
        (WHOLE + b"\n", "too long"),
        (compress(WHOLE) * 2, "too long"),
        (compress(WHOLE[:-1])[:-4] + compress(WHOLE)[-4:], "damaged"),
        (compress(WHOLE)[:-8] + bytes(4) + compress(WHOLE)[-4:], "damaged"),
        (compress(WHOLE)[:-8] + bytes(8), "damaged"),
    ],
)
def test_a_foreign_file_is_refused(tmp_path, content, cause):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(data.DataError, match=cause):
        data.read_idx(tmp_path / "f")


@pytest.mark.parametrize("pack", [bytes, compress])
def test_a_lying_header_costs_no_memory(tmp_path, pack):
    (tmp_path / "f").write_bytes(pack(b"\0\0\x08\x03" + struct.pack(">3I", 60_000, 28, 28) + bytes(10**7)))
    tracemalloc.start()
    with pytest.raises(data.DataError, match=r"gives shape \(60000, 28, 28\)"):
        data.read_idx(tmp_path / "f")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_a_missing_file_and_a_dtype_that_idx_lacks(tmp_path):
    with pytest.raises(data.DataError, match="No such file"):
        data.read_idx(tmp_path / "absent")
    with pytest.raises(data.DataError, match=r"int64.*astype"):
        data.write_idx(np.zeros(3, np.int64), tmp_path / "f")
