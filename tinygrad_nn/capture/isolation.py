"""Keeps a checked program from changing files, opening windows or waiting for input. It is not a sandbox."""

import contextlib
import ctypes
import functools
import io
import os
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .frames import frames_from
from .origins import is_installed
from .places import Place, replacing

# The events that Python's audit hook reports for what changes a file, or reaches outside the process.
CHANGES = {"os.remove", "os.rename", "os.rmdir", "os.truncate", "os.link", "os.symlink", "os.chmod"}
REFUSED = {
    "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.startfile", "subprocess.Popen",
    "webbrowser.open", "socket.connect", "socket.getaddrinfo", "sqlite3.connect",
}  # fmt: skip
WINDOWS = {"tkinter", "turtle", "pygame", "pyglet", "PyQt5", "PyQt6", "PySide6", "wx"}
scratch_folders: list[str] = []  # of the blocks that are running


def redirected(path: Any) -> Any:
    """The file in the scratch folder that takes the place of this one, if it is a path."""
    if not isinstance(path, str | os.PathLike) or os.path.abspath(path).startswith(scratch_folders[-1]):
        return path
    file = Path(path).absolute()
    return os.path.join(scratch_folders[-1], f"{hash(file.parent):x}-{file.name}")


def is_import() -> bool:
    """Whether an installed library is being imported. Some, such as Matplotlib, then write a cache."""
    for frame in frames_from(sys._getframe()):
        if frame.f_code.co_name == "<module>":
            return is_installed(frame.f_code.co_filename) and frame.f_globals.get("__name__") != "__main__"
    return False


def open_in_scratch(original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    """`open`. A file that is written is a copy, and the program reads that copy from then on."""
    copy = redirected(file)
    if copy is not file and not is_import() and (set(mode) & set("wax+") or os.path.exists(copy)):
        if "w" not in mode and os.path.isfile(file) and not os.path.exists(copy):
            with original(file, "rb") as source, original(copy, "wb") as target:
                shutil.copyfileobj(source, target)
        file = copy
    return original(file, mode, *args, **kwargs)


def audit(event: str, args: tuple[Any, ...]) -> None:
    """Refuses the writes that did not go through `open`, unless they are in the scratch folder."""
    if not scratch_folders:
        return
    is_write = event in CHANGES or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))
    paths = [x for x in args[: 2 if event != "open" else 1] if x != os.devnull] if is_write else []
    if (event in REFUSED or any(redirected(path) is not path for path in paths)) and not is_import():
        raise PermissionError(f"A check changes no file and uses no network or other program ({event}).")


install_audit = functools.cache(lambda: sys.addaudithook(audit))  # a hook cannot be removed


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """A block whose output is dropped, whose input is empty, and whose files go to a scratch folder."""
    install_audit()
    opener = functools.partial(open_in_scratch, io.open)
    with (
        # Windows cannot delete a file that the program has left open.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        open(os.devnull, "w", encoding="utf-8") as silence,
        patch.multiple(sys, stdin=io.StringIO(), stdout=silence, stderr=silence),
        patch.multiple(os, mkdir=in_scratch_only(os.mkdir), makedirs=in_scratch_only(os.makedirs)),
        patch("builtins.open", opener),
        patch("io.open", opener),
        patch("tempfile.tempdir", folder),
        patch.dict(os.environ, MPLBACKEND="Agg"),
        warnings.catch_warnings(action="ignore"),
        replacing((Place(sys.modules, name), None) for name in WINDOWS - sys.modules.keys()),
    ):
        scratch_folders.append(folder)
        try:
            yield
        finally:
            scratch_folders.pop()


class OutOfTime(BaseException):
    """No `except Exception` catches it."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """A block that ends when the time is up, as soon as it runs Python code."""
    target = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(OutOfTime)
    has_ended = threading.Event()

    def interrupt() -> None:
        while not has_ended.wait(seconds):  # again and again, because a bare `except` may swallow it
            ctypes.pythonapi.PyThreadState_SetAsyncExc(*target)

    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with contextlib.suppress(OutOfTime):
            yield
    finally:
        has_ended.set()


def in_scratch_only(make: Any) -> Any:
    """A program needs no folder of its own, because all that it writes goes to the scratch folder."""
    return lambda path, *args, **kwargs: (
        make(path, *args, **kwargs) if redirected(path) is path or is_import() else None
    )
