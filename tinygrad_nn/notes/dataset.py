"""The images that a run learns from, in the forms that the lessons want."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
from PIL import Image

from tinygrad_nn.data import DataError, ImageSet
from tinygrad_nn.data.digits import find_files, find_idx_files

MNIST_CHECKSUM = 0x1939F699
SAMPLE_CHECKSUM = 0xF3BD54BE
EX4_SIDE = 20
EX4_SHAPES = {"Theta1": (25, 401), "Theta2": (10, 26)}


class Examples(NamedTuple):
    """Images as rows, and their classes, numbered from 0."""

    X: np.ndarray
    y: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.X[rows], self.y[rows])

    def few(self, count: int) -> "Examples":
        """At most `count` examples, with the classes in the proportions that they have here."""
        by_class = np.argsort(self.y, kind="stable")
        return self.take(by_class[np.linspace(0, len(by_class) - 1, min(count, len(by_class)), dtype=int)])


class Sets(NamedTuple):
    train: Examples
    test: Examples


@dataclass(frozen=True)
class Dataset:
    """`images` is all of a set if `full`, and otherwise its sample."""

    images: ImageSet
    full: bool = False
    ex4_weights: list[np.ndarray] | None = None

    @classmethod
    def load(cls, folder: Path | None, full: bool) -> "Dataset":
        """Returns the images that the options `--data` and `--full` select."""
        weights = _read_ex4_weights(folder) if folder else None
        if full:
            return cls(ImageSet.read(folder), full, weights)
        is_bundled = folder is None or (weights and not any(find_idx_files(folder).values()))
        return cls(ImageSet.bundled() if is_bundled else ImageSet.read(folder).sample(), full, weights)

    @cached_property
    def is_mnist(self) -> bool:
        return self.images.checksum() == (MNIST_CHECKSUM if self.full else SAMPLE_CHECKSUM)

    @property
    def name(self) -> str:
        if self.is_mnist:
            return "all of MNIST" if self.full else "the MNIST sample"
        return "all of your data" if self.full else "a sample of your data"

    @property
    def shape(self) -> tuple[int, int]:
        return self.images.train_images.shape[1:]

    @cached_property
    def labels(self) -> np.ndarray:
        return np.union1d(self.images.train_labels, self.images.test_labels)

    @property
    def classes(self) -> int:
        return len(self.labels)

    @cached_property
    def chosen(self) -> Sets:
        """Everything under `--full`, and otherwise the sample."""
        return self._sets(self.images)

    @cached_property
    def sample(self) -> Sets:
        return self._sets(self.images.sample()) if self.full else self.chosen

    @cached_property
    def ex4(self) -> Sets:
        """The sample as exercise 4 has it: float64, sorted by digit, 20×20, and with 0 as the last class."""
        down, across = (_shrinking_matrix(side) for side in self.shape)

        def convert(examples: Examples) -> Examples:
            X, y = examples.take(np.argsort(examples.y, kind="stable"))
            small = down @ X.reshape(-1, *self.shape) @ across.T
            return Examples(small.mT.reshape(len(X), -1), (y - 1) % self.classes)

        return Sets(*map(convert, self.sample))

    def _sets(self, images: ImageSet) -> Sets:
        return Sets(*(Examples(X, np.searchsorted(self.labels, y)) for X, y in images.rows()))


def upright(rows: np.ndarray) -> np.ndarray:
    """Exercise 4's images, which are flattened column by column, flattened row by row."""
    return rows.reshape(-1, EX4_SIDE, EX4_SIDE).mT.reshape(rows.shape)


def _shrinking_matrix(side: int) -> np.ndarray:
    """Antialiased bicubic resampling from `side` pixels to 20, as a matrix."""
    # The course repeats the pixels at the edge, where Pillow would scale up the weights of the others.
    padded = np.pad(np.eye(side, dtype=np.float32), ((side, side), (0, 0)), "edge")
    resized = Image.fromarray(padded).resize((side, 3 * EX4_SIDE), Image.Resampling.BICUBIC)
    return np.array(resized, float)[EX4_SIDE:-EX4_SIDE]


def _read_ex4_weights(folder: Path) -> list[np.ndarray] | None:
    paths = find_files(folder, r"ex4weights\.mat")
    if not paths:
        return None
    repair = "Copy it again from the course's exercise 4, or remove it from the folder."
    try:
        content = scipy.io.loadmat(paths[0])
    except Exception as error:  # SciPy raises many kinds of error, depending on the damage.
        raise DataError(f"{paths[0]} is incomplete or not a MATLAB file ({error}). {repair}") from error
    if any(np.shape(content.get(name, ())) != shape for name, shape in EX4_SHAPES.items()):
        raise DataError(f"{paths[0]} does not hold the matrices {EX4_SHAPES}. {repair}")
    return [content[name] for name in EX4_SHAPES]
