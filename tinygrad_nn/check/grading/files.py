"""Loads a file that defines `cost`, `inputs` and `by_hand`, and checks it."""

import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from ...capture import definition_of
from ...capture.imports import Imports, compile_file, run_module
from ...ir import Line
from ..problem import Problem
from ..programs.findings import Finding, verified
from ..programs.program import check_program
from ..report import listed
from ..user_code import CheckError, place, raised, seed_generators

CASES = 20
SIGNS_OF_A_CHECK = re.compile(
    r"^inputs *= *(\{|dict\(|.*\b(inputs|networks|fixed_dictionaries)\()"
    r"|^(def )?by_hand\b|tinygrad_nn\.check|import .*\bcheck\b",
    re.MULTILINE,
)


def parse(target: str) -> tuple[Path, str | None]:
    """The file and the function's name in `FILE` or `FILE:NAME`."""
    file, _, name = target.rpartition(":")
    if file and name.isidentifier() and not os.path.exists(target):
        return Path(file), name
    return Path(target), None


def load(path: Path) -> ModuleType:
    """Runs the file as an import would, with seeded generators, so that a verdict can be repeated."""
    try:
        code = compile_file(path)
    except OSError as error:
        raise CheckError(
            f"Cannot read {path}: {error.strerror}. `tinygrad-nn new FILE` writes a starter file."
        ) from None
    except (SyntaxError, ValueError) as error:
        number = getattr(error, "lineno", None)
        problem = getattr(error, "msg", str(error))
        if not number or re.search("unicode error|null bytes|Non-UTF-8", problem):
            raise CheckError(f"{path} is not Python source in UTF-8 ({problem}). Save it in UTF-8.") from None
        text = (getattr(error, "text", None) or "").strip()
        raise CheckError(f"Syntax error at {place(Line(str(path), number))}: {problem}\n    {text}") from None
    seed_generators()
    try:
        return run_module(code)
    except (Exception, SystemExit) as error:
        raise CheckError(raised(f"Loading {path}", error)) from None


def member(module: ModuleType, name: str) -> Any:
    """The file's variable of that name, or an error that lists what the file does define."""
    if name in vars(module):
        return vars(module)[name]
    functions = [
        f"{key} (line {line.number})"
        for key, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and (line := definition_of(value))
    ]
    file = os.path.basename(str(module.__file__))
    raise CheckError(
        f"{file} has no `{name}`. It defines {listed(functions or ['no function'])}. "
        "A file needs cost, inputs, and by_hand unless cost returns (J, grad). "
        "`tinygrad-nn new FILE` writes one to start from."
    )


def check_alone(path: Path, name: str | None = None) -> Finding:
    """NAME stands for `by_hand`, or for a function that returns (J, gradient) where there is no `cost`."""
    with Imports(path).active():
        module = load(path)
        if name and (name == "cost" or "cost" not in vars(module)):
            cost = member(module, name)
            by_hand = None
        else:
            cost = member(module, "cost")
            by_hand = member(module, name) if name else vars(module).get("by_hand")
        finding = verified(name or "by_hand", Problem(cost, by_hand), member(module, "inputs"), CASES)
    if finding.gradients and not finding.gradients.case.has_derivation:
        member(module, "by_hand")
    return finding


def is_written_for_check(path: Path) -> bool:
    """Whether it defines `cost`, `by_hand` and `inputs`. A training script may use two of those names too."""
    return bool(SIGNS_OF_A_CHECK.search(path.read_text(encoding="utf-8", errors="replace")))


def check_file(target: str, loss: str | None = None, seconds: float = 30) -> list[Finding]:
    """The verdict on each thing in a file that can be checked."""
    path, name = parse(target)
    try:
        if path.suffix.lower() != ".ipynb" and (name or not path.is_file() or is_written_for_check(path)):
            return [check_alone(path, name)]
        return check_program(path, loss, seconds)
    except CheckError as error:
        return [Finding(name or "by_hand", reason=str(error))]
    except (OSError, ValueError, SyntaxError) as error:
        return [
            Finding("program", reason=f"{path} cannot be read as Python or as a notebook in UTF-8: {error}")
        ]
