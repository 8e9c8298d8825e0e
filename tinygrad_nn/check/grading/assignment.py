"""Reads a teacher's file: the functions to grade, their points, and the cases on which they are graded."""

import contextlib
import math
import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...capture.imports import Imports
from ..case import Case
from ..comparison import checking
from ..gradients import Gradients
from ..problem import Problem
from ..report import engine_agrees
from ..user_code import CheckError, Function
from ..verdict import judged
from ..verification import Verification
from .files import load, member

CASES = 10


@dataclass
class Task:
    """One entry of the `assignment` list. Without `backward`, `forward` returns its gradient too."""

    forward: Function
    inputs: object
    backward: Function | None = None
    points: float = 1
    required: Sequence[str] = ()

    def prepare(self, forward_name: str, backward_name: str | None) -> None:
        """Checks the teacher's functions, and keeps the cases on which they pass."""
        self.names = forward_name, backward_name
        self.name = backward_name or forward_name
        if not (isinstance(self.points, int | float) and 0 <= self.points < math.inf):
            raise CheckError(f"The points of {self.name} must be a number, 0 or more, not {self.points!r}.")
        problem = Problem(self.forward, self.backward)
        verification = Verification(problem, self.inputs, CASES, 0)
        self.cases: list[Case] = []
        with checking(problem.cost, problem.by_hand):
            if not (report := verification.run()).ok:
                raise CheckError(f"{self.name}: {report}")
            problem.randomness.seed(0)  # as the submission's process does
            for inputs in verification.candidates():
                with contextlib.suppress(CheckError):
                    case = inputs if isinstance(inputs, Case) else Case(problem, inputs)
                    report = judged(Gradients(case))
                    case.replay = case.replay if engine_agrees(report) else None
                    if report.ok:
                        self.cases.append(case)
        if not self.cases:
            raise CheckError(f"{self.name} passes only with some random numbers. Seed its generator.")
        problem.hand_name = self.name


class Assignment:
    """The file's `assignment` list, or else one task that is made of `cost`, `by_hand` and `inputs`."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.imports = Imports(path)
        with self.imports.active():
            module = load(path)
            given = vars(module)
            if "assignment" in given:
                try:
                    self.tasks = [Task(**entry) for entry in given["assignment"]]
                    names = [(t.forward.__name__, t.backward and t.backward.__name__) for t in self.tasks]
                except (TypeError, AttributeError) as error:
                    raise CheckError(
                        "`assignment` must be a list of dicts with the keys forward, inputs and, if needed, "
                        f"backward, points and required: {error}"
                    ) from None
            else:
                by_hand = given.get("by_hand")
                required = given.get("required", ())
                self.tasks = [
                    Task(member(module, "cost"), member(module, "inputs"), by_hand, required=required)
                ]
                names = [("cost", by_hand and "by_hand")]
            for task, pair in zip(self.tasks, names, strict=True):
                task.prepare(*pair)
        if not self.tasks:
            raise CheckError("`assignment` lists no function.")
        del sys.modules[module.__name__]  # so that pickle refuses what only this file defines
        try:
            pickle.dumps([case.given for task in self.tasks for case in task.cases])
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise CheckError(
                f"The inputs are sent to each submission, so they cannot hold this file's own code: {error}"
            ) from None
