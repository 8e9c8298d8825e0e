"""One dict of inputs: the user's results on it, and the recordings of their code."""

import contextlib
import functools
import math
from typing import Any

import numpy as np

from ..capture.names import Path, Recording, at, entries, label, replaced
from ..capture.source import local_names
from ..engine import Array, Tensor
from ..ir import Line, Value
from ..trees import map_leaves
from .claims import Claim, Matcher, Table, numeric_paths, variables_of
from .differences import EPSILON, plain, uneven_weights
from .judging import Surface
from .problem import ITERATION, Inputs, Problem, fresh_copy, in_float64, split, with_input
from .replay import Replay, number
from .user_code import CheckError, HandError, NoGradientsError, line_of, located, raised

UPDATE_EPSILON = 5e-7  # an update is a small difference of two weights, so it has lost digits


def could_be_weights(x: Array) -> bool:
    """Whether it is an array that does not look like labels, which are whole numbers or sum to 1."""
    sums_to_one = any(np.allclose(x.sum(axis), 1) for axis in range(x.ndim))
    return x.ndim > 0 and not sums_to_one and bool((x != np.round(x)).any())


class Case:
    """Runs the cost and the derivation, records the cost, and matches each gradient to a name.

    `claims` are the gradients to check. `replay` is the recorded cost, or None if the engine cannot follow
    it. A layer's result is made into one number by weighting it with `upstream`; `centre` is that number.
    """

    def __init__(self, problem: Problem, inputs: Any) -> None:
        self.problem = problem
        self.order = problem.arguments(inputs)
        self.wants_tensors = any(isinstance(x, Tensor) for _, x in entries(dict(inputs)))
        self.inputs: Inputs = map_leaves(in_float64, dict(inputs))
        self.given = inputs
        self.iteration = inputs.get(ITERATION)
        self.run()
        # A gradient's input must be able to move by a small step.
        if whole := [claim.path for claim in self.claims if claim.path and self.is_whole(claim.path)]:
            for path in whole:
                self.inputs = replaced(self.inputs, path, at(self.inputs, path) * 1.0)
            self.run()

    def array_at(self, path: Path) -> Array:
        return np.asarray(at(self.inputs, path))

    def is_whole(self, path: Path) -> bool:
        return self.array_at(path).dtype.kind != "f"

    def run(self) -> None:
        self.replay: Replay | None = None
        self.obstacle: tuple[str, Line | None] | None = None  # why the engine cannot follow the cost
        self.changed: dict[Path, bool] = {}  # inputs that were written to, and whether by the derivation
        self.left_out: list[str] = []
        self.run_cost()
        self.run_derivation()
        self.follow()
        if self.replay and self.replay.recording.leaks and not self.is_faithful(self.replay):
            self.replay = None
        self.claims = self.find_claims()

    def copies(self, arguments: Inputs) -> Inputs:
        def copied(x: Any) -> Any:
            return Tensor(x) if self.wants_tensors and isinstance(x, np.ndarray) else fresh_copy(x)

        return map_leaves(copied, arguments)

    @property
    def cost_arguments(self) -> Inputs:
        return {name: self.inputs[name] for name in self.order}

    def watched_call(self, function: Any, arguments: Inputs, is_hand: bool) -> Any:
        """The result of calling it on copies of the arguments. It notes which of them were changed."""
        copies = self.copies(arguments)
        try:
            with self.problem.randomness:
                result = function(**copies)
        except (Exception, SystemExit) as error:
            name = getattr(function, "__name__", "The function")
            raise (HandError if is_hand else CheckError)(raised(name, error)) from error
        now = dict(entries(copies))
        for path in numeric_paths(arguments):
            if path not in now or not np.array_equal(plain(now[path]), at(arguments, path), equal_nan=True):
                self.changed.setdefault(path, is_hand)
        return result

    def run_cost(self) -> None:
        problem = self.problem
        arguments = self.cost_arguments
        result = self.watched_call(problem.cost, arguments, is_hand=False)
        value, self.returned = split(result)
        self.value = problem.value(value)
        self.has_derivation = problem.by_hand is not None or value is not result
        is_layer = problem.takes_upstream(
            self.inputs, self.order, self.value.size != 1, self.returned is not None
        )
        if self.value.size != 1 and not is_layer:
            raise self.bad_cost(
                f"has shape {self.value.shape}, and a cost must be a scalar",
                "Sum or average it. To check a layer, let by_hand take `dout`, the upstream gradient.",
            )
        if not np.isfinite(self.value).all():
            raise self.bad_cost(
                f"is {'NaN' if np.isnan(self.value).any() else 'infinite'}",
                "Keep the arguments of log and sqrt above 0, or give inputs inside the function's domain.",
            )
        self.dout = None
        if is_layer and (self.value.size != 1 or not problem.hand_parameters[2]):
            self.dout = plain(self.inputs.get("dout", uneven_weights(self.value.shape)))
            if self.dout.shape != self.value.shape:
                raise CheckError(
                    f"dout has shape {self.dout.shape}, but the result has shape {self.value.shape}."
                )
        self.upstream = np.ones(self.value.shape) if self.dout is None else self.dout

        def scalar_cost(inputs: Inputs) -> float:
            return self.weigh(split(problem.cost(**self.copies(inputs)))[0])

        self.scalar_cost, self.centre = problem.randomness.pin(scalar_cost, problem.cost_name, arguments)

    def weigh(self, value: Array) -> float:
        """The cost's result as one number: its inner product with the upstream gradient."""
        return float(np.vdot(plain(value), self.upstream))

    def bad_cost(self, fault: str, repair: str) -> CheckError:
        """The error for a result that cannot be differentiated, with the line at which it arises."""
        self.follow(compare=False)
        steps = self.replay.steps if self.replay else []
        broken = [step for step in steps if not np.isfinite(step.out.example).all()]
        line = next((step.line for step in broken or steps[-1:]), None)
        where = f" It arises{located(line)}\n" if line else " "
        return CheckError(f"The result of {self.problem.cost_name} {fault}.{where}{repair}")

    def run_derivation(self) -> None:
        problem = self.problem
        self.gradients = self.returned
        self.hand_arguments = self.cost_arguments
        self.has_cost_first = True
        self.stated_costs = []  # that which the derivation returns before its gradient, if it does
        if problem.by_hand is None:
            return
        self.hand_arguments = problem.hand_arguments(self.inputs, self.order, self.dout, self.returned)
        self.gradients = self.watched_call(problem.by_hand, self.hand_arguments, is_hand=True)
        if self.gradients is None:
            raise NoGradientsError(f"{problem.hand_name} returned nothing. Is a `return` missing?")
        self.has_cost_first = self.begins_with_the_cost(self.gradients)
        if self.has_cost_first:
            *self.stated_costs, self.gradients = self.gradients

    def gradients_in(self, result: Any) -> Any:
        """The gradients in what another call of the derivation has returned."""
        return split(result)[1] if self.has_cost_first else result

    def begins_with_the_cost(self, result: Any) -> bool:
        """Whether the result is `(J, gradient)`, and not the gradients of two arguments."""

        def is_one_number(x: Any) -> bool:
            return x is not None and not isinstance(x, dict | list | tuple) and np.size(x) == 1

        if not isinstance(result, tuple) or len(result) != 2 or not is_one_number(result[0]):
            return False
        first, *others = [self.inputs[name] for name in self.order]
        fits_second = isinstance(result[1], np.ndarray) and others and result[1].shape == np.shape(others[0])
        is_the_value = self.value.size == 1 and np.allclose(plain(result[0]), self.value)
        return is_the_value or not (is_one_number(first) or fits_second)

    def follow(self, compare: bool = True) -> None:
        """Records the cost, with and without `eager` if necessary. `obstacle` keeps the first error."""
        problem = self.problem
        self.recording: Recording | None = None
        if problem.is_long:
            return
        for eager in (problem.eager, not problem.eager):
            try:
                recording = problem.record(problem.cost, self.cost_arguments, eager)
            except Exception as error:
                self.obstacle = self.obstacle or (str(error), line_of(error))
                continue
            out = split(recording.result)[0]
            is_same = isinstance(out, Value) and (
                not compare or np.allclose(out.example, self.value, 1e-6, 1e-12)
            )
            self.recording = self.recording or recording
            if is_same:
                replay = Replay(recording, [out])
                if not self.replay or len(replay.steps) > len(self.replay.steps):
                    self.replay = replay
                    self.recording = recording
                    problem.eager = eager
                if not recording.leaks:
                    return

    def is_faithful(self, replay: Replay) -> bool:
        """Whether a recording from which values left the graph still gives the cost on nearby inputs."""
        try:
            self.claims = self.find_claims()
        except CheckError:  # a δ may be that of a variable that left
            return False
        rng = np.random.default_rng(0)
        moved = self.cost_arguments
        offsets = {}
        for path in self.parameters:
            x = at(moved, path)
            offset = 1e-3 * (np.abs(x) + (np.asarray(x) == 0)) * rng.random(np.shape(x))
            moved = replaced(moved, path, x + offset)
            if path in replay.inputs:
                offsets[replay.inputs[path]] = np.asarray(offset)
        out = replay.moving(list(offsets))(offsets.values())
        try:
            return abs(self.weigh(out) - self.scalar_cost(moved)) <= 1e3 * self.rounding
        except Exception:  # the move left its domain
            return False

    @property
    def parameters(self) -> list[Path]:
        """The inputs whose gradients are checked. If only δ is, the arrays that look like weights."""
        checked = list(dict.fromkeys(claim.path for claim in self.claims if claim.path))
        return checked or [
            p for p in numeric_paths(self.cost_arguments) if could_be_weights(self.array_at(p))
        ]

    def parameters_in(self, recording: Recording) -> list[Value]:
        return [recording.inputs[path] for path in self.parameters if path in recording.inputs]

    def find_claims(self) -> list[Claim]:
        recorded = self.replay.inputs if self.replay else {}
        paths = numeric_paths(self.cost_arguments)
        inputs: Table = {path: [(recorded[path],)] if path in recorded else [] for path in paths}
        floats = [path for path in paths if not self.is_whole(path)]
        if not self.has_derivation:
            return [Claim(label(path), None, path, inputs[path]) for path in floats or paths]
        names = {variable.path[-1] for variable in self.recording.variables} if self.recording else set()
        if self.replay:
            variables = variables_of(self.replay)
        else:  # its variables are known only by name, and dW1 among them is no reason to overlook W1
            names |= local_names(self.problem.cost)
            gradient_names = {f"d{path[-1]}" for path in paths}
            variables = {(name,): [] for name in sorted(names - gradient_names, key=str)}
        with_floats = {path[0] for path in floats}
        settings = {
            name: getattr(self.inputs[name], "shape", ()) for name in self.order if name not in with_floats
        }
        matcher = Matcher(self.problem.hand_name, inputs, variables, names, settings)
        claims = matcher.claims(self.gradients, self.order)
        if self.problem.is_step:
            for claim in claims:
                claim.epsilon = UPDATE_EPSILON
        given = {claim.path for claim in claims}
        self.left_out = matcher.left_out + [matcher.names[path] for path in floats if path not in given]
        return claims

    @functools.cached_property
    def rounding(self) -> float:
        """The rounding error in one value of the cost."""
        epsilon = self.replay.epsilon if self.replay else EPSILON
        steps = self.replay.steps if self.replay else []
        totals = [number(step.out) or 0 for step in steps]  # large ones may cancel
        size = float(np.abs(self.value * self.upstream).sum())
        return epsilon * max([size, *filter(math.isfinite, map(abs, totals))])

    def surface(self, claim: Claim) -> Surface:
        """The cost as a function of an input, by the user's code, or of a variable, by the recording."""
        if claim.path:
            path = claim.path
            arguments = self.cost_arguments

            def cost(x: Array) -> float:
                return self.scalar_cost(with_input(arguments, path, x))

            return Surface(cost, plain(at(arguments, path)), self.centre, self.rounding, self.problem.is_step)
        assert self.replay
        run = self.replay.moving(list(claim.values))
        point = plain(claim.gather({value: value.example for value in claim.values}))

        def replayed(x: Array) -> float:
            return self.weigh(run([x - point] if len(claim.values) == 1 else x - point))

        return Surface(replayed, point, replayed(point), self.rounding)

    @functools.cached_property
    def unguarded_hands(self) -> dict[Claim, Array]:
        """The user's gradients that change if the derivation's guards, such as 1e-8, are left out."""
        if self.problem.is_step:
            return {}
        for eager in (True, False):
            with contextlib.suppress(Exception):
                recording = self.problem.record(self.problem.derivation, self.hand_arguments, eager)
                result = self.gradients_in(recording.result)
                outputs = {c: x for c in self.claims if isinstance(x := at(result, c.source), Value)}
                replay = Replay(recording, outputs.values())
                guards = replay.without_guards()
                if guards or not recording.leaks:
                    values = replay.after(step.out for step in guards).run({}, guards)
                    return {claim: values[x] for claim, x in outputs.items() if x in values}
        return {}
