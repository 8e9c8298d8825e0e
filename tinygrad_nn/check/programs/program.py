"""Runs a program, and checks each training loop and each call of a SciPy optimiser that it comes to."""

import contextlib
import functools
import inspect
import itertools
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.optimize

from ...capture import user_line
from ...capture.editing import LoopBody, running_loops
from ...capture.isolation import isolated
from ...capture.origins import file_of, is_local
from ...capture.scripts import Script, cells_of
from ...capture.taps import Site, Taps
from ...engine import Array
from ..problem import Inputs, Problem
from ..report import listed
from ..user_code import CheckError, Function, described, seed_generators
from .courses import ROWS, on_our_inputs, recognised, vocabulary
from .findings import NO_DATA, OURS, Finding, Growth, broadcast, checked, first_look, why_unchecked
from .losses import Loss
from .readings import Reading
from .step import Step, TooSlowError

OPTIMISERS = ("minimize", "fmin_cg", "fmin_bfgs", "fmin_ncg", "fmin_tnc", "fmin_l_bfgs_b")
GRADIENT_CHECK = re.compile("check|numeric", re.IGNORECASE)  # such a function changes parameters too
PATIENCE = 20  # iterations that may be passed over because they leave a weight unused
MANY_STEPS = 1000  # iterations of a loop that updates parameters, above which it is the training itself
AFTERWARDS = 2  # seconds for which a program may go on after a check, to come to another loop


class Done(Exception):
    """Ends the program's current top-level statement."""


class Program(Taps):
    """Each loop is examined once, as its second iteration begins. So inner loops come before outer ones."""

    def __init__(self, loss: str | None, seconds: float) -> None:
        self.chosen, self.seconds, self.deadline = loss, seconds, time.monotonic() + seconds
        self.script = Script(self)
        self.counts: Counter[Any] = Counter()
        self.finished: set[Any] = set()  # loops that are left at once, so that the training is skipped
        self.updating: dict[Any, int] = {}  # loops that train, with their iterations during a check
        self.grown: dict[int, Growth] = {}  # by the identity of the array that an update has made larger
        self.findings: list[Finding] = []
        self.checked_names: set[str] = set()  # of the functions that those cover
        self.step: Step | None = None
        self.is_checking = False
        self.patience = PATIENCE
        self.row: dict[str, Any] = {}  # of the assignment whose training loop is running

    def loop(self, site: Any) -> bool:
        if self.is_checking:
            if site in self.updating:
                self.updating[site] += 1
                if self.updating[site] > MANY_STEPS and self.step and not self.step.parameters:
                    raise Done  # the loop that is being examined repeats a whole training
            return False
        if time.monotonic() > self.deadline:
            raise TimeoutError(f"It came to no training loop within {self.seconds:g} s")
        self.counts[site] += 1
        count = self.counts[site]
        # One that gave no verdict is tried again now and then, because its rate may have been zero.
        is_due = count == 2 or (site in self.updating and count > 2 and count.bit_count() == 1)
        if is_due and site not in self.finished and not GRADIENT_CHECK.search(site[3]):
            with self.checking(), contextlib.suppress(SyntaxError):  # a body with `yield` cannot run alone
                self.examine(Site(*site))
        return site in self.finished

    def value(self, site: Any, x: Any) -> Any:
        if self.step is not None and site[2] == "next":  # an iterator cannot be put back
            return self.step.batches.setdefault(site, x)
        if self.step is not None and isinstance(x, np.ndarray) and x.size > self.step.most_entries:
            raise MemoryError  # an edit has made an array double in each iteration of a loop
        self.difference(site, x)
        return x

    def difference(self, site: Any, *sides: Any) -> None:
        if (step := self.step) and step.listener and (step.watched is None or site in step.watched):
            step.listener(Site(*site), tuple(map(unwrapped, sides)))

    def subtract(self, site: Any, *args: Any) -> Any:
        result = super().subtract(site, *args)
        return 0 * result if self.step and site == self.step.silenced else result

    def update(self, site: Any, old: Any, new: Any) -> Any:
        if not self.is_checking and isinstance(new, np.ndarray) and new.size > np.size(old):
            self.grown[id(new)] = Growth(Site(*site), np.shape(old), new)
        return new

    def statement(self) -> None:
        """A later statement may train another model with the same loop."""
        if not self.has_a_mistake():
            self.counts.clear()
            self.finished.clear()

    def has_a_mistake(self) -> bool:
        return any(finding.verdict == "wrong" for finding in self.findings)

    def has_a_repair(self) -> bool:
        return any(map(Finding.is_repaired, self.findings))

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        count = len(self.findings)
        self.is_checking = True
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            self.is_checking = False
            self.step = None
            if len(self.findings) > count:
                self.deadline = time.monotonic() + AFTERWARDS
                self.finished.update(running_loops(self.counts))

    def examine(self, site: Site) -> None:
        """Checks the loop if it trains. If the step has no loss, its rare branches may compute one."""
        for is_forced, may_infer in (False, False), (True, True), (False, True):
            self.step = step = Step(LoopBody(site, is_forced), self.script.modules, self.chosen)
            # If an error is the program's own, it will come to that itself.
            with contextlib.suppress(Exception), contextlib.closing(step):
                try:
                    step.find_parameters(max(self.seconds / 60, 0.1))
                except TooSlowError as error:
                    self.findings = self.findings or [Finding("training loop", reason=str(error))]
                    return
                own, inferred = step.losses("\n".join(self.script.sources))
                self.updating = dict.fromkeys(self.updating, 0)
                if own or inferred:
                    self.updating[site] = 0
                if step.parameters and step.idle and self.patience:  # as for a sequence of one word
                    self.patience -= 1
                    self.counts[site] -= 1
                    return
                may_infer |= not step.body.rewriter.has_rare_branch
                if not step.is_a_part() and (
                    readings := self.readings(step, own, inferred if may_infer else [])
                ):
                    self.checked_names.update(each.name for each in step.base.counts if each.kind == "return")
                    name = self.row.get("needs", "training loop")
                    self.findings.append(broadcast(name, step, self.grown) or checked(name, readings))
                    return
            if not step.body.rewriter.has_rare_branch:
                return

    def readings(self, step: Step, own: list[Loss], inferred: list[Loss]) -> list[tuple[Problem, Inputs]]:
        """The program's own loss decides, unless it is measured after the update and on other data."""
        found = [reading for loss in own for reading in Reading(step, loss).problems()]
        notes = [f"This step does not use {listed(step.idle)}, which was not checked."] if step.idle else []
        if inferred and all(problem.is_late and is_unrelated(problem, inputs) for problem, inputs in found):
            if names := step.drop_penalties():
                notes.append(f"An inferred loss has no penalty, so {listed(names)} counted as 0.")
            found += [reading for loss in inferred for reading in Reading(step, loss).problems()]
        for problem, _ in found:
            problem.notes += notes
            if row := self.row:
                problem.has_factor = "rate" in row
                problem.blocks = []
                problem.subject = f"{row['needs']} as a part of {row['course']}, on inputs of ours"
        return found

    def minimize(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        """Takes the place of one of SciPy's optimisers."""
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        function, x0 = list(given.values())[:2]
        gradient: Any = given.get("jac", given.get("fprime"))
        extra = given.get("args", ())
        extra = extra if isinstance(extra, tuple | list) else (extra,)
        is_joint = gradient is True or (gradient is None and "func" in given and not given.get("approx_grad"))
        if self.is_checking or not (is_joint or callable(gradient)) or not is_called_by_local_code():
            return original(*args, **kwargs)

        def cost(x: Array) -> Any:
            result = function(x, *extra)
            return (result[0], np.ravel(result[1])) if is_joint else result

        problem = Problem(cost, None if is_joint else lambda x: np.ravel(gradient(x, *extra)))
        problem.subject = f"the gradient that is handed to SciPy against {described(function)}"
        problem.keeps_scale = True
        x = np.ravel(x0).astype(float)
        x += np.random.default_rng(0).uniform(-1, 1, x.size) / x.size**0.5 / 2
        name = getattr(function, "__name__", "function")
        if not self.has_a_mistake():
            self.checked_names.update([name, getattr(gradient, "__name__", "")])
            with self.checking():
                self.findings.append(checked(name, [(problem, {"x": x * 0.1**k}) for k in range(4)]))
        raise Done

    def run(self, cells: list[tuple[str, str]], variables: dict[str, Any]) -> list[Finding]:
        """Runs the cells, and then checks any assignment's functions that they have not used."""
        optimisers: dict[str, Any] = {
            name: functools.partial(self.minimize, getattr(scipy.optimize, name)) for name in OPTIMISERS
        }
        seed_generators()
        with isolated(), patch.multiple(scipy.optimize, **optimisers):
            for file, source in cells:
                self.script.run(file, source, variables)
            errors = [error for error in self.script.errors if not isinstance(error, Done)]
            has_trained = bool(self.findings)
            self.check_assignments(variables, {file for file, _ in cells})
            needs_more = not self.findings or (self.has_a_mistake() and not self.has_a_repair())
            if needs_more:
                for helper in self.script.modules[1:]:
                    self.check_assignments(helper, {helper["__file__"]})
        reports = [finding.report for finding in self.findings if finding.report is not None]
        if not reports and (errors or not self.findings):
            reason = why_unchecked(errors, self.script.sources, self.updating)
            self.findings.insert(0, Finding("program", reason=reason))
        elif not has_trained and any(isinstance(error, Exception) for error in errors):
            reports[-1].notes.append(f"The rest was not checked. {why_unchecked(errors, [])}")
        return list({finding.summary(): finding for finding in self.findings}.values())

    def check_assignments(self, variables: dict[str, Any], files: set[str]) -> None:
        """A function that the program has used is checked again: its λ may have been 0, or its data large."""
        has_a_repair = self.has_a_repair()
        for (forward, backward), rows in recognised(variables, files).items():
            name = (backward or forward).__name__
            if not (has_a_repair and name in self.checked_names):
                with self.checking():
                    found = checked(
                        name, (x for row in rows for x in on_our_inputs(forward, backward, row, variables))
                    )
                if found.is_repaired() or not (name in self.checked_names or found.is_a_misreading()):
                    self.findings.append(found)
        for row, (name, defined) in itertools.product(ROWS, list(variables.items())):
            methods = list(vars(defined)) if isinstance(defined, type) else []
            is_found = name == row.get("needs") or row.get("method") in methods
            if is_found and file_of(defined) in files and self.checked_names.isdisjoint([name, *methods]):
                self.check_by_program(row, name, variables | {row["needs"]: defined})

    def check_by_program(self, row: dict[str, Any], name: str, variables: dict[str, Any]) -> None:
        """Checks an assignment's class or functions through one of the row's own training loops."""
        count = len(self.findings)
        self.row = row | {"needs": name}
        for i, source in enumerate(row["programs"]):
            self.deadline = time.monotonic() + self.seconds
            self.script.errors = []
            self.script.run(f"{OURS} {i}>", source, variables | vocabulary())
            if len(self.findings) > count:
                return
        # Otherwise the program's own loop has used it, or only the name of a method is the same.
        if not self.updating and name == row["needs"]:
            self.findings.append(Finding(name, reason=why_unchecked(self.script.errors, [])))


def unwrapped(x: object) -> object:
    """The number inside a node of the user's own autograd engine, such as micrograd's Value."""
    return vars(x).get("data", x) if hasattr(x, "__dict__") and is_local(file_of(type(x))) else x


def is_called_by_local_code() -> bool:
    """scikit-learn, for one, calls SciPy too, and its gradients are not the learner's."""
    return (line := user_line()) is not None and is_local(line.file)


def is_unrelated(problem: Problem, inputs: Inputs) -> bool:
    """Whether no gradient with more than one entry is right."""
    try:
        return not any(row.ok and np.prod(row.shape) > 1 for row in first_look(problem, inputs).rows)
    except CheckError:
        return True


def check_program(path: Path, loss: str | None = None, seconds: float = 30) -> list[Finding]:
    """It runs in its own folder and then, if it finds no data there, in the user's working directory."""
    # A course may keep each function in a file of its own, and gradientFunction.py needs costFunction.py.
    cost = path.with_name(re.sub("^grad(ient)?", "cost", path.name))
    cells = [*cells_of(path), *(cells_of(cost) if cost != path and cost.exists() else ())]
    for directory in dict.fromkeys([path.resolve().parent, Path.cwd()]):
        program = Program(loss, seconds)
        with program.script.main(path, directory, Path(directory.anchor)) as variables:
            findings = program.run(cells, variables)
        if NO_DATA not in str(findings[0].reason):
            break
    return findings
