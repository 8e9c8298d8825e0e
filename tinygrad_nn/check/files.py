"""Checks a learner's file, alone or against a teacher's. This runs the files' code, and is no sandbox."""

from __future__ import annotations

import contextlib
import io
import math
import multiprocessing
import os
import random
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..capture.names import label
from ..ir import Line
from ..ops.blocks import usable_cores
from ..randomness import manual_seed
from .case import Case
from .claims import input_names, numeric_paths
from .comparison import checking
from .imports import Imports
from .problem import Problem
from .report import GradientError, Report, listed
from .user_code import CheckError, Function, NoGradientsError, parameters_of, place, raised
from .verification import verify

RIGHT, WRONG, UNCHECKED = 0, 1, 2
WATCHDOG = [sys.executable, "-IS", str(Path(__file__).with_name("watchdog.py"))]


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
        return verify(cost, by_hand, inputs=inputs)
    except GradientError as error:
        return error.report


def case_of(cost: Function, by_hand: Function | None, inputs: Any) -> Case:
    with checking(cost, by_hand):
        return Case(Problem(cost, by_hand), inputs)


def check_alone(path: Path, name: str | None = None, needs_gradients: bool = True) -> Report:
    """NAME stands for `by_hand`, or for a function that returns (J, gradient) where there is no `cost`."""
    with Imports(path).active():
        module = load(path)
        if name is not None and (name == "cost" or "cost" not in vars(module)):
            cost, by_hand = member(module, name), None
        else:
            cost = member(module, "cost")
            by_hand = member(module, name) if name else vars(module).get("by_hand")
        with contextlib.redirect_stdout(io.StringIO()):  # a cost that prints would do so thousands of times
            report = verified(cost, by_hand, member(module, "inputs"))
    if needs_gradients and by_hand is None and all(row.hand_error is None for row in report.rows):
        member(module, "by_hand")
    return report


def check_against(target: str, reference: Path) -> Outcome:
    path, name = parse(target)
    ours = Imports(reference)
    theirs = Imports(path, ours.names)
    with ours.active():
        teacher = load(reference)
    with theirs.active():
        learner = load(path)
    model_answer = vars(teacher).get("by_hand")
    is_joint = model_answer is None and "by_hand" not in vars(learner) and "cost" in vars(learner)
    by_hand = member(learner, name or ("cost" if is_joint else "by_hand"))
    parameters_of(by_hand)  # refuses what is no function, before it is wrapped in one
    with ours.active():
        return marked(teacher, model_answer, theirs.active()(by_hand), is_joint)


def marked(teacher: ModuleType, model_answer: Function | None, by_hand: Function, is_joint: bool) -> Outcome:
    report = verified(teacher.cost, by_hand, teacher.inputs)
    if report.diagnosis is not None:
        sentences = report.diagnosis.text.partition("The mistake enters")[2].splitlines()[1:2]
        summary = f"{report.diagnosis.kind} at {report.diagnosis.where or report.wrong[0]}"
        return Outcome(WRONG, ". ".join([summary, *sentences]))
    model = case_of(teacher.cost, model_answer, report.inputs)
    if is_joint:
        ours, theirs = model.centre, case_of(by_hand, None, report.inputs).centre
        if not math.isclose(ours, theirs, rel_tol=1e-6):
            return Outcome(WRONG, f"The gradient is right, but the cost is {theirs:.6g} and not {ours:.6g}.")
    required = vars(teacher).get("required") or [claim.name for claim in model.claims if model.has_derivation]
    if missing := left_out(required, report):
        return Outcome(WRONG, f"No gradient is given for {listed(missing)}.")
    return Outcome(RIGHT, report.coverage())


def left_out(required: list[str], report: Report) -> list[str]:
    """The name of a list or a dict stands for all its entries."""
    given, inputs = [row.name for row in report.rows], input_names(numeric_paths(report.inputs))
    missing = []
    for name in required:
        entries = [inputs[path] for path in inputs if name in (path[0], label(path, short=False))]
        entries = entries or [other for other in given + report.left_out if other.startswith(f"{name}[")]
        # One array may hold the δ of every turn of a loop.
        missing += [
            entry for entry in entries or [name] if {entry, entry.partition("[")[0]}.isdisjoint(given)
        ]
    return missing


def outcome_for(target: str, reference: Path) -> Outcome:
    try:
        return check_against(target, reference)
    except BaseException as error:
        text = str(error) if isinstance(error, CheckError) else raised("It", error)
        return Outcome(WRONG if isinstance(error, NoGradientsError) else UNCHECKED, text.splitlines()[0])


def in_own_process(reference: Path, pipe: Connection) -> None:
    if hasattr(os, "setsid"):
        os.setsid()  # so that what it starts can be stopped with it
    os.environ["MPLBACKEND"] = "Agg"  # or plt.show() would wait for ever
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(silence, stream)
    pipe.send(None)  # the grader answers with the target, once the watchdog has been started
    pipe.send(outcome_for(pipe.recv(), reference))
    pipe.poll(None)  # Windows can find its children only while it is alive


def process_context() -> Any:
    """Where it can, it starts a server that imports all that a check needs, once and in the background."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload([__name__, "tinygrad_nn.check.strategies", "tinygrad_nn.formulas"])
    # The server imports from its working directory first, where a submission might be named random.py.
    with contextlib.chdir(Path(__file__).parents[2]):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def grade(targets: list[str], reference: Path, seconds: float) -> Iterator[Outcome]:
    """In order, each from a process of its own, so that one that hangs or crashes stops no other."""
    context = process_context()
    stopped, running = context.Pipe(duplex=False)

    def supervised(target: str) -> Outcome:
        ours, theirs = context.Pipe()
        process = context.Process(target=in_own_process, args=(reference, theirs))
        process.start()
        theirs.close()
        try:
            ours.recv()
            command = [*WATCHDOG, str(process.pid)]
            with Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True):
                ours.send(target)
                if ours in wait([ours, stopped], seconds):
                    return ours.recv()
            return Outcome(UNCHECKED, f"It ran past the time limit of {seconds:g} s.")
        except (EOFError, ConnectionError):
            process.join(1)
            return Outcome(UNCHECKED, f"Its process ended with status {process.exitcode}.")
        finally:
            process.kill()
            process.join()
            ours.close()

    # After Ctrl-C, closing `running` ends every wait, so that the pool does not wait for the time limit.
    with stopped, ThreadPoolExecutor(usable_cores()) as pool, running:
        yield from pool.map(supervised, targets)
