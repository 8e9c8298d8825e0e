"""Fetches MNIST once, into the user's cache."""

import gzip
import io
import os
import zlib
from pathlib import Path

from tinygrad_nn.data.idx import DataError

URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"

# Mirrors compress the files again, so only the unpacked files have one checksum everywhere.
UNPACKED_MD5 = {
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}


def download_mnist() -> Path:
    """The folder that holds MNIST, after fetching whichever of its files is absent or damaged."""
    import pooch  # Slow to import, and needed only here.

    def fetch_and_unpack(url: str, output_file: str, _: object, check_only: bool | None = False) -> None:
        packed = io.BytesIO()
        pooch.HTTPDownloader()(url, packed, None)
        Path(output_file).write_bytes(gzip.decompress(packed.getvalue()))

    mirror = os.environ.get("TINYGRAD_NN_MNIST_URL", URL).rstrip("/")
    folder = Path(os.environ.get("TINYGRAD_NN_CACHE") or pooch.os_cache("tinygrad-nn")) / "mnist"
    for name, md5 in UNPACKED_MD5.items():
        url = f"{mirror}/{name}.gz"
        try:
            # Pooch writes to a temporary file, and gives it its name only once the checksum matches.
            pooch.retrieve(url, f"md5:{md5}", name, folder, downloader=fetch_and_unpack)
        except (OSError, ValueError, EOFError, zlib.error) as error:
            raise DataError(
                f"Could not download {url} into {folder}: {error}\n"
                "Put MNIST's four IDX files in a folder, and pass it as --data DIR or data.mnist(DIR)."
            ) from error
    return folder
