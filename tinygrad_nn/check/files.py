"""Checks a learner's file, alone or against a teacher's. This runs the files' code, and is no sandbox."""

from __future__ import annotations

import contextlib
import io
import math
import multiprocessing
import os
import random
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..ops.blocks import usable_cores
from ..program import Line
from ..program.names import label
from ..randomness import manual_seed
from .case import Case
from .claims import numeric_paths
from .comparison import checking
from .problem import Problem
from .report import GradientError, Report, listed
from .user_code import CheckError, Function, place, raised
from .verification import verify

RIGHT, WRONG, UNCHECKED = 0, 1, 2


class Outcome(NamedTuple):
    status: int
    text: str


def parse(target: str) -> tuple[Path, str | None]:
    """`FILE` or `FILE:NAME`."""
    file, _, name = target.rpartition(":")
    if file and name.isidentifier() and not os.path.exists(target):
        return Path(file), name
    return Path(target), None


def load(path: Path) -> ModuleType:
    """Runs the file as an import would, with seeded generators, so that a verdict can be repeated."""
    if path.suffix == ".ipynb":
        raise CheckError(f"{path} is a notebook. Export it as a .py file, or call check.verify in a cell.")
    try:
        code = compile(path.read_bytes(), str(path.resolve()), "exec", dont_inherit=True)
    except OSError as error:
        raise CheckError(
            f"Cannot read {path}: {error.strerror}. `tinygrad-nn new FILE` writes a starter."
        ) from None
    except (SyntaxError, ValueError) as error:
        number, text = getattr(error, "lineno", None), (getattr(error, "text", None) or "").strip()
        problem = getattr(error, "msg", str(error))
        if not number or any(sign in problem for sign in ("unicode error", "null bytes", "Non-UTF-8")):
            raise CheckError(f"{path} is not Python source in UTF-8 ({problem}). Save it as that.") from None
        raise CheckError(f"Syntax error at {place(Line(str(path), number))}: {problem}\n    {text}") from None
    module = ModuleType(f"checked file {path.resolve()}")
    module.__file__, sys.modules[module.__name__] = code.co_filename, module
    sys.path.insert(0, str(path.resolve().parent))  # for its own helpers
    manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    try:
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        raise CheckError(raised(f"Loading {path}", error)) from None
    return module


def member(module: ModuleType, name: str) -> Any:
    if name in vars(module):
        return vars(module)[name]
    functions = [
        f"{key} (line {value.__code__.co_firstlineno})"
        for key, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and hasattr(value, "__code__")
    ]
    file = os.path.basename(str(module.__file__))
    raise CheckError(
        f"{file} has no `{name}`. It defines {listed(functions or ['no function'])}. "
        "A file needs cost, inputs, and by_hand unless cost returns (J, grad). "
        "`tinygrad-nn new FILE` writes one to start from."
    )


def verified(cost: Function, by_hand: Function | None, inputs: Any) -> Report:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # a cost that prints would do so thousands of times
            return verify(cost, by_hand, inputs=inputs)
    except GradientError as error:
        return error.report


def case_of(cost: Function, by_hand: Function | None, inputs: Any) -> Case:
    with checking(cost, by_hand), contextlib.redirect_stdout(io.StringIO()):
        return Case(Problem(cost, by_hand), inputs)


def claimed(cost: Function, by_hand: Function | None, inputs: Any) -> list[str]:
    return [claim.name for claim in case_of(cost, by_hand, inputs).claims if claim.hand is not None]


def check_alone(module: ModuleType, name: str | None, needs_gradients: bool = True) -> Report:
    """NAME stands for `by_hand`, or for a function that returns (J, gradient) where there is no `cost`."""
    if name is not None and (name == "cost" or "cost" not in vars(module)):
        cost, by_hand = member(module, name), None
    else:
        cost, by_hand = member(module, "cost"), member(module, name) if name else vars(module).get("by_hand")
    report = verified(cost, by_hand, member(module, "inputs"))
    if needs_gradients and by_hand is None and not claimed(cost, None, report.inputs):
        member(module, "by_hand")
    return report


def check_against(target: str, reference: Path) -> Outcome:
    teacher, (path, name) = load(reference), parse(target)
    cost, inputs, model_answer = teacher.cost, teacher.inputs, vars(teacher).get("by_hand")
    learner = load(path)
    is_joint = model_answer is None and "by_hand" not in vars(learner) and "cost" in vars(learner)
    by_hand = member(learner, name or ("cost" if is_joint else "by_hand"))
    report = verified(cost, by_hand, inputs)
    if report.diagnosis is not None:
        sentences = report.diagnosis.text.partition("The mistake enters")[2].splitlines()[1:2]
        summary = f"{report.diagnosis.kind} at {report.diagnosis.where or report.wrong[0]}"
        return Outcome(WRONG, ". ".join([summary, *sentences]))
    if is_joint:
        ours, theirs = (case_of(function, None, report.inputs).centre for function in (cost, by_hand))
        if not math.isclose(ours, theirs, rel_tol=1e-6):
            return Outcome(WRONG, f"The gradient is right, but the cost is {theirs:.6g} and not {ours:.6g}.")
    required = vars(teacher).get("required") or claimed(cost, model_answer, report.inputs)
    if missing := left_out(required, report):
        return Outcome(WRONG, f"No gradient is given for {listed(missing)}.")
    return Outcome(RIGHT, "")


def left_out(required: list[str], report: Report) -> list[str]:
    """The name of a list or a dict among the inputs stands for all its entries."""
    given, paths = [row.name for row in report.rows], numeric_paths(report.inputs)
    missing = []
    for name in required:
        if entries := [path for path in paths if path[0] == name]:
            missing += [label(p) for p in entries if label(p) not in given and label(p, False) not in given]
        elif not any(other == name or other.startswith(f"{name}[") for other in given):
            missing.append(name)
    return missing


def outcome_for(target: str, reference: Path) -> Outcome:
    try:
        return check_against(target, reference)
    except BaseException as error:
        text = str(error) if isinstance(error, CheckError) else raised("It", error)
        return Outcome(UNCHECKED, text.splitlines()[0])


def in_own_process(target: str, reference: Path, pipe: Any) -> None:
    if hasattr(os, "setsid"):
        os.setsid()  # so that what it starts can be stopped with it
    os.environ["MPLBACKEND"] = "Agg"  # or plt.show() would wait for ever
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(silence, stream)
    pipe.send(outcome_for(target, reference))


def process_context() -> Any:
    """Where it can, it starts a server that imports all that a check needs, once and in the background."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload([__name__, "tinygrad_nn.check.strategies", "tinygrad_nn.formulas"])
    forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def grade(targets: list[str], reference: Path, seconds: float) -> Iterator[Outcome]:
    """In order, each from a process of its own, so that one that hangs or crashes stops no other."""
    context = process_context()

    def supervised(target: str) -> Outcome:
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=in_own_process, args=(target, reference, theirs))
        process.start()
        theirs.close()
        try:
            if ours.poll(seconds):
                return ours.recv()
            return Outcome(UNCHECKED, f"It ran past the time limit of {seconds:g} s.")
        except EOFError:
            process.join(1)
            return Outcome(UNCHECKED, f"Its process ended with status {process.exitcode}.")
        finally:
            with contextlib.suppress(AttributeError, OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
            ours.close()

    with ThreadPoolExecutor(usable_cores()) as pool:
        yield from pool.map(supervised, targets)
