"""Gives each checked file its own helpers, though all files share one `sys.modules`."""

import contextlib
import os
import pkgutil
import sys
from collections.abc import Container, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import NoReturn

# The checker itself uses these, so they stay loaded even where a helper has the same name.
LOADED = {*sys.modules, "hypothesis"}


def compile_file(path: Path) -> CodeType:
    return compile(path.read_bytes(), str(path.resolve()), "exec", dont_inherit=True)


def run_module(code: CodeType) -> ModuleType:
    """Runs a file's code as an import would, and returns its module."""
    module = ModuleType(f"checked file {code.co_filename}")
    module.__file__ = code.co_filename
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module


class UncachedLoader(SourceFileLoader):
    """A .pyc file is matched by size and by time to the second, so it may hold an earlier version."""

    def path_stats(self, path: str) -> NoReturn:
        raise OSError  # Python then neither reads nor writes the cache


class Imports:
    """One file's search path and helpers. `hidden` names the helpers of a file that is active around it."""

    hidden: Container[str] = ()

    def __init__(self, file: Path, loader: type[UncachedLoader] = UncachedLoader) -> None:
        folder = str(file.resolve().parent)
        # `python -m` puts the working directory first, and it may hold the helpers of another file.
        self.shared = sys.path[1:] if sys.path[0] == os.getcwd() else sys.path
        self.path = [folder, *self.shared]
        self.loader = loader
        self.modules: dict[str, ModuleType] = {}
        self.names = {module.name for module in pkgutil.iter_modules([folder])} - LOADED

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """A helper is a module in the file's folder, or in a folder that the file adds to `sys.path`."""
        if path is None and PathFinder.find_spec(name, [at for at in sys.path if at not in self.shared]):
            self.names.add(name)
        spec = PathFinder.find_spec(name, path) if self.is_helper(name) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = self.loader(name, spec.loader.path)
        return spec

    def is_helper(self, name: str) -> bool:
        package = name.partition(".")[0]
        return package in self.names or package in self.hidden

    def swap(self) -> None:
        """Exchanges the file's helpers and search path with those that Python uses now."""
        outer = {name: sys.modules.pop(name) for name in list(sys.modules) if self.is_helper(name)}
        sys.modules.update(self.modules)
        self.modules = outer
        sys.path, self.path = self.path, sys.path

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Also a decorator, for a function that may import when it is called."""
        self.swap()
        sys.meta_path.insert(0, self)
        try:
            with contextlib.chdir("."):  # the next file's path may be relative
                yield
        finally:
            sys.meta_path.remove(self)
            self.swap()
