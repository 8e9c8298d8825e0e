"""How many cores the package may keep busy, and how BLAS is kept from competing for them."""

import functools
import os
import threading
from typing import Any


def usable_cores() -> int:
    """The cores that this process may run on, or OMP_NUM_THREADS if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


class OneBlasThread:
    """A block in which BLAS starts no threads, because other threads have the cores."""

    def __init__(self) -> None:
        self.find_libraries()
        self.lock = threading.Lock()
        self.inside = 0
        self.counts: list[tuple[Any, int]] = []

    def find_libraries(self) -> None:
        """Finds each BLAS that is loaded now. NumPy and SciPy have one each."""
        from threadpoolctl import ThreadpoolController

        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self.lock:
            self.inside += 1
            if self.inside == 1:
                self.counts = [(library, library.get_num_threads()) for library in self.libraries]
                for library in self.libraries:
                    library.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.inside -= 1
            if self.inside == 0:
                for library, count in self.counts:
                    library.set_num_threads(count)


one_blas_thread = functools.cache(OneBlasThread)
