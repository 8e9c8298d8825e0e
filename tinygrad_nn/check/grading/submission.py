"""Runs a learner's functions, in a process of their own. Nothing that is decided here earns a point."""

import ast
import contextlib
import functools
import json
import re
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ...capture.imports import Imports
from ...capture.isolation import isolated
from ...capture.scripts import Script, cells_of
from ...capture.taps import Taps
from ...engine import Array
from ...trees import BRANCHES
from ...viz.stepping import Data
from ..case import Case
from ..comparison import checking
from ..differences import plain
from ..gradients import Gradients
from ..problem import Inputs, Problem
from ..programs.findings import CASES, cause_of, verified
from ..report import listed
from ..user_code import CheckError, Function, NoGradientsError, raised, seed_generators
from .feedback import Reveal, page_of
from .files import load, parse

Names = tuple[str, str | None]  # of the forward pass and the backward pass
PATIENCE = 1  # second for the loops of one top-level statement, which may be a whole training
DEFINITION = re.compile(r"^((?:@.*\n)*(?:def|class|import|from) )", re.MULTILINE)
KINDS: dict[str, Function] = {"dict": dict, "list": list, "tuple": tuple, "array": np.array, "number": float}


def tagged(x: object) -> object:
    """Nested gradients as JSON can hold them. Unlike a pickle, that can run no code in the grader."""
    if isinstance(x, dict):
        return {"dict": [(key, tagged(item)) for key, item in x.items()]}
    if isinstance(x, BRANCHES):
        return {"list" if isinstance(x, list) else "tuple": list(map(tagged, x))}
    return None if x is None else {"number" if np.isscalar(x) else "array": plain(x).tolist()}


def untagged(entry: dict[str, object]) -> Array:
    """The `object_hook` with which `json.loads` undoes `tagged`."""
    [(kind, content)] = entry.items()
    return KINDS[kind](content)


class Attempt(Case):
    """Only runs the two functions. The grader matches their results to its own variables."""

    def run(self) -> None:
        self.changed = {}
        self.claims = []
        self.replay = None
        self.obstacle = None
        self.run_cost()
        self.run_derivation()


class Submission(Taps):
    """A file, a notebook or a folder. A function works even if other statements of its file fail."""

    def __init__(self, target: str, reference: Path, reveal: Reveal, has_pages: bool) -> None:
        path, self.chosen = parse(target)
        self.location = path.resolve()
        self.reference = reference
        self.reveal = reveal
        self.has_pages = has_pages
        self.script = Script(self)
        self.is_loading = False
        self.variables_of = functools.cache(self.run_file)
        self.teachers_imports = Imports(reference)
        self.stack = contextlib.ExitStack()  # it lasts as long as the process
        self.stack.enter_context(isolated())

    def statement(self) -> None:
        self.deadline = time.monotonic() + PATIENCE

    def loop(self, site: object) -> bool:
        if self.is_loading and time.monotonic() > self.deadline:
            raise TimeoutError(f"A statement outside the functions ran for more than {PATIENCE} s")
        return False

    def file_with(self, names: list[str]) -> Path:
        """The file of a folder that defines one of these functions."""
        if not self.location.is_dir():
            return self.location
        definition = re.compile(rf"\bdef +({'|'.join(names)}) *\(".encode())
        found = {
            source: name
            for file in sorted(self.location.rglob("*"), reverse=True)
            if file.suffix.lower() in (".py", ".ipynb") and file.is_file()
            if not re.search(r"(^|/)(\.|__MACOSX)", name := file.relative_to(self.location).as_posix())
            if definition.search(source := file.read_bytes())
        }
        if len(found) != 1:
            files = listed([*found.values()] or ["no file"])
            raise CheckError(f"`{names[-1]}` must be in one .py file or notebook, and it is in {files}.")
        return self.location / found.popitem()[1]

    def without_broken_definitions(self, file: str, source: str) -> str:
        """The source with blank lines for each top-level definition that has a syntax error."""
        with contextlib.suppress(SyntaxError):
            ast.parse(source)
            return source
        kept = ""
        for part in DEFINITION.sub("\0\\1", source).split("\0"):
            try:
                ast.parse("\n" * kept.count("\n") + part, file)
            except SyntaxError as error:
                self.script.errors.append(error)
                part = "\n" * part.count("\n")
            kept += part
        return kept

    def run_file(self, file: Path) -> dict[str, object]:
        """Runs a script or a notebook, and returns its variables."""
        cells = list(cells_of(file))
        variables = self.stack.enter_context(self.script.main(file, file.parent, self.location))
        variables["__name__"] = "submission"  # so that a main guard's block does not run
        sys.modules["submission"] = sys.modules["__main__"]
        seed_generators()
        self.is_loading = True
        for name, source in cells:
            self.script.run(name, self.without_broken_definitions(name, source), variables)
        self.is_loading = False
        return variables

    def teachers(self, name: str) -> Function:
        """The reference's forward pass, which runs with the reference's helpers."""
        self.teachers_imports.hidden = self.script.imports.names
        with self.teachers_imports.active():
            return self.teachers_imports.active()(vars(load(self.reference))[name])

    def problem(self, names: Names, inputs: Inputs) -> tuple[Problem, Inputs]:
        """The learner's functions, and the inputs under the names of their parameters."""
        forward_name = names[0]
        needed = self.chosen or names[1]
        file = self.file_with([needed] if needed else ["by_hand", forward_name])
        functions = {name: x for name, x in self.variables_of(file).items() if callable(x)}
        forward = functions.get(forward_name)
        backward = functions.get(needed or "by_hand")
        if not backward and (needed or not forward):
            raise CheckError(f"{file.name} has no `{needed or forward_name}`.") from NameError()
        self.has_forward = forward is not None
        problem = Problem(forward or self.teachers(forward_name), None if backward is forward else backward)
        problem.randomness.seed(0)
        parameters, required, _ = problem.parameters
        if not inputs.keys() >= {*required}:
            inputs = dict(zip(parameters, inputs.values()))
        return problem, inputs

    def answer(self, names: Names, inputs: Inputs) -> Data:
        """What the learner's functions return, and which of their inputs they change."""
        problem, inputs = self.problem(names, inputs)
        with checking(problem.cost, problem.by_hand):
            attempt = Attempt(problem, inputs)
        values = [attempt.value, *attempt.stated_costs]
        return {
            "numbers": json.dumps(tagged([values, attempt.gradients])),
            "changed": [
                [list(inputs).index(name), *keys] for name, *keys in attempt.changed if name in inputs
            ],
        }

    def explain(self, names: Names, inputs: Inputs, right_value: Array = None) -> Data:
        """The diagnosis and the page for a wrong gradient, or only the page for a wrong result."""
        problem, inputs = self.problem(names, inputs)
        if right_value is None:
            _, report, _, gradients = verified("", problem, inputs, CASES)
            diagnosis = report.diagnosis if report is not None else None
        else:
            diagnosis = None
            with checking(problem.cost, problem.by_hand):
                gradients = Gradients(Case(problem, inputs))
        page = (
            page_of(gradients, self.reveal, self.has_forward, right_value)
            if gradients and self.has_pages
            else {}
        )
        return {"diagnosis": diagnosis and asdict(diagnosis), "page": page}

    def reply(self, method: str, *args: object) -> str:
        """What one of the two methods above returns or raises, as JSON."""
        try:
            return json.dumps(getattr(self, method)(*args))
        except BaseException as error:
            text = str(error) if isinstance(error, CheckError) else raised("It", error)
            # A name may be undefined because the statement that defines it has failed.
            causes = sorted(self.script.errors, key=lambda each: not isinstance(each, SyntaxError))
            if causes and isinstance(error.__cause__, NameError):
                text += f"\n{cause_of(causes[0])}"
            return json.dumps({"error": text, "is_wrong": isinstance(error, NoGradientsError)})
