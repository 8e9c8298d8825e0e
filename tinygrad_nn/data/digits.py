"""MNIST, and any other set of labelled images that is stored as MNIST is."""

import glob
import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tinygrad_nn.data.download import download_mnist
from tinygrad_nn.data.idx import DataError, read_idx

BUNDLED = Path(__file__).parent / "bundled"
SAMPLE_PER_CLASS = 500
SAMPLE_TEST_IMAGES = 5000

# The usual name of each file, and a pattern for its other names (EMNIST adds a prefix and says "test").
NAMES = {
    "train-images-idx3-ubyte": r"train-images[-.]idx3-ubyte",
    "train-labels-idx1-ubyte": r"train-labels[-.]idx1-ubyte",
    "t10k-images-idx3-ubyte": r"(t10k|test)-images[-.]idx3-ubyte",
    "t10k-labels-idx1-ubyte": r"(t10k|test)-labels[-.]idx1-ubyte",
}

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """Training and test images as they are stored: bytes of shape (count, height, width), with labels.

    >>> data.ImageSet.bundled().train_images.shape
    (5000, 28, 28)
    """

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray

    @classmethod
    def read(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """The set in a folder or its subfolders; without a folder, MNIST, downloaded once.

        >>> from tinygrad_nn.data.digits import BUNDLED
        >>> data.ImageSet.read(BUNDLED).test_labels[:5]
        array([7, 2, 1, 0, 4], dtype=uint8)
        """
        folder = download_mnist() if path is None else Path(path).expanduser()
        found = find_idx_files(folder)
        missing = [name for name, paths in found.items() if not paths]
        if missing:
            raise DataError(
                f"{folder} and its subfolders have no {', '.join(missing)} (gzipped or not). "
                "Put all four IDX files there, or name the folder that has them."
            )
        files = list(found.values())
        images = cls(*_read_split(*files[:2]), *_read_split(*files[2:]))
        train_shape = images.train_images.shape[1:]
        test_shape = images.test_images.shape[1:]
        if train_shape != test_shape:
            raise DataError(
                f"The training images in {folder} have shape {train_shape} and the test images "
                f"{test_shape}. Take all four files from one set."
            )
        return images

    @classmethod
    def bundled(cls) -> Self:
        """The sample of MNIST that comes with the package.

        >>> np.bincount(data.ImageSet.bundled().train_labels)
        array([500, 500, 500, 500, 500, 500, 500, 500, 500, 500])
        """
        return cls.read(BUNDLED)

    def sample(self) -> Self:
        """The first 500 training images of each class, in order, and the first 5,000 test images.

        >>> images, labels = np.zeros((6000, 8, 8), np.uint8), np.arange(6000, dtype=np.uint8) % 2
        >>> small = data.ImageSet(images, labels, images, labels).sample()
        >>> len(small.train_images), len(small.test_images)
        (1000, 5000)
        """
        firsts = [
            np.flatnonzero(self.train_labels == label)[:SAMPLE_PER_CLASS]
            for label in np.unique(self.train_labels)
        ]
        train = np.sort(np.concatenate(firsts))
        test = slice(SAMPLE_TEST_IMAGES)
        return type(self)(
            self.train_images[train], self.train_labels[train], self.test_images[test], self.test_labels[test]
        )

    def rows(self) -> tuple[Split, Split]:
        """`(X_train, y_train), (X_test, y_test)`, each image a float32 row in [0, 1].

        >>> (X, y), _ = data.ImageSet.bundled().rows()
        >>> X.shape, float(X.max())
        ((5000, 784), 1.0)
        """
        return _as_rows(self.train_images, self.train_labels), _as_rows(self.test_images, self.test_labels)

    def checksum(self) -> int:
        """A CRC of every pixel and label, which identifies the set.

        >>> digits = data.ImageSet.bundled()
        >>> digits.checksum() == digits.sample().checksum()  # it is its own sample
        True
        """
        crc = 0
        for array in (self.train_images, self.train_labels, self.test_images, self.test_labels):
            crc = zlib.crc32(array.data, crc)
        return crc


def mnist(path: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """`(X_train, y_train), (X_test, y_test)`, each image a float32 row in [0, 1].

    With a path, reads the four IDX files in that folder or its subfolders: MNIST, Fashion-MNIST or any set
    like them. Without, downloads MNIST once into the user's cache.

    >>> from tinygrad_nn.data.digits import BUNDLED
    >>> (X, y), _ = data.mnist(BUNDLED)
    >>> X.dtype, y[:5]
    (dtype('float32'), array([5, 0, 4, 1, 9]))
    """
    return ImageSet.read(path).rows()


def mnist_sample() -> tuple[Split, Split]:
    """As `mnist`, from the package: the first 500 training images of each digit and 5,000 test images.

    MNIST is by Yann LeCun and Corinna Cortes, from NIST's data, under CC BY-SA 3.0.

    >>> (X, y), (X_test, y_test) = data.mnist_sample()
    >>> X.shape, X_test.shape
    ((5000, 784), (5000, 784))
    """
    return ImageSet.bundled().rows()


def find_files(folder: Path, pattern: str, recursive: bool = True) -> list[Path]:
    """The files in a folder and its subfolders whose names match a regular expression, in any case."""
    if not folder.is_dir():
        fault = f"{folder} is a file" if folder.exists() else f"There is no folder {folder}"
        raise DataError(f"{fault}. Name the folder that holds the four IDX files.")
    # Unlike Path.rglob, glob follows linked folders and skips hidden files, such as macOS's "._" ones.
    paths = (folder / name for name in sorted(glob.glob("**", root_dir=folder, recursive=recursive)))
    return [path for path in paths if re.fullmatch(pattern, path.name, re.IGNORECASE) and path.is_file()]


def find_idx_files(folder: Path) -> dict[str, list[Path]]:
    """Every copy of each of the four files. Subfolders are searched only if the folder lacks one."""
    for recursive in False, True:
        paths = find_files(folder, r".*ubyte(\.gz)?", recursive)
        found = {
            name: [path for path in paths if re.fullmatch(rf"(.*[-_])?{pattern}(\.gz)?", path.name.lower())]
            for name, pattern in NAMES.items()
        }
        if all(found.values()):
            break
    return found


def _read_copies(paths: list[Path], content: str, axes: int) -> np.ndarray:
    """The images or the labels, which every copy of their file must agree on."""
    path, *others = paths
    array = read_idx(path)
    for other in others:
        if not np.array_equal(array, read_idx(other)):
            raise DataError(f"{path} and {other} belong to different sets. Name a folder that has just one.")
    if array.ndim != axes or array.dtype != np.uint8 or not array.size:
        raise DataError(
            f"{path} does not hold {content}: it has {array.dtype} of shape {array.shape}, but "
            f"{content} are a non-empty {axes}-d array of uint8. Check that each file has the right name."
        )
    return array


def _read_split(image_files: list[Path], label_files: list[Path]) -> Split:
    images = _read_copies(image_files, "images", 3)
    labels = _read_copies(label_files, "labels", 1)
    if len(images) != len(labels):
        raise DataError(
            f"{image_files[0]} has {len(images):,} images but {label_files[0]} has {len(labels):,} labels. "
            "Take both files from one set."
        )
    return images, labels


def _as_rows(images: np.ndarray, labels: np.ndarray) -> Split:
    return images.reshape(len(images), -1) / np.float32(255), labels.astype(np.int64)
