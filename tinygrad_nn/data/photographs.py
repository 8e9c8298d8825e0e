"""Two grey photographs, and patches of them prepared for an autoencoder."""

from collections.abc import Iterable

import numpy as np

from tinygrad_nn.data.digits import BUNDLED
from tinygrad_nn.data.idx import read_idx
from tinygrad_nn.randomness import generator

CUTOFF = 0.4  # cycles per pixel. Above it the whitening filter decays, so that it does not amplify noise


def photos() -> dict[str, np.ndarray]:
    """The photographs "camera" (Lav Varshney, CC0) and "astronaut" (NASA, public domain), in [0, 1].

    >>> data.photos()["camera"].shape
    (512, 512)
    """
    return {name: read_idx(BUNDLED / f"{name}.idx.gz") / np.float32(255) for name in ("camera", "astronaut")}


def whitened_patches(images: Iterable[np.ndarray], count: int = 10_000, size: int = 8) -> np.ndarray:
    """Random square patches of grey images, as float32 rows in [0.1, 0.9], prepared as UFLDL prepares them.

    Each image is whitened; each patch is centred on 0 and clipped at three standard deviations.

    >>> data.whitened_patches(data.photos().values(), count=100).shape
    (100, 64)
    """
    images = list(images)
    shapes = [np.shape(image) for image in images]
    if not shapes or any(len(shape) != 2 or min(shape) < size for shape in shapes):
        raise ValueError(
            f"Expected a list of grey images of at least {size}×{size} pixels, not of shapes {shapes}."
        )
    windows = [np.lib.stride_tricks.sliding_window_view(_whiten(image), (size, size)) for image in images]
    rng = generator()
    patches = np.empty((count, size * size))
    for first, window in enumerate(windows):
        its_patches = patches[first :: len(windows)]
        top, left = (rng.integers(places, size=len(its_patches)) for places in window.shape[:2])
        its_patches[:] = window[top, left].reshape(its_patches.shape)
    patches -= patches.mean(axis=1, keepdims=True)
    limit = 3 * patches.std()
    return (0.5 + 0.4 * np.clip(patches / limit, -1, 1)).astype(np.float32)


def _whiten(image: np.ndarray) -> np.ndarray:
    frequency = np.hypot(np.fft.fftfreq(image.shape[0])[:, None], np.fft.fftfreq(image.shape[1]))
    return np.fft.ifft2(np.fft.fft2(image) * frequency * np.exp(-((frequency / CUTOFF) ** 4))).real
