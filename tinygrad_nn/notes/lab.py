"""What a lesson works with, and the results that it produces."""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import matplotlib
from matplotlib.figure import Figure

import tinygrad_nn as tn
from tinygrad_nn.notes.claims import Claim, Expected, at_most
from tinygrad_nn.notes.dataset import Dataset
from tinygrad_nn.notes.derivation import Derivation, Proof, prove
from tinygrad_nn.notes.lesson import Lesson
from tinygrad_nn.notes.measures import difference
from tinygrad_nn.notes.plain import Array
from tinygrad_nn.notes.terminal import say, say_claim
from tinygrad_nn.notes.training import Trainer
from tinygrad_nn.randomness import generator
from tinygrad_nn.viz import Picture
from tinygrad_nn.viz.drawing import call_of, page_of
from tinygrad_nn.viz.folding import Folding
from tinygrad_nn.viz.plots import plot_curves, plot_images

Control = tuple[str, SupportsFloat]  # a case where the claim should not be true, and what it measures


@dataclass(frozen=True)
class Exhibit:
    """A picture or a message for the report."""

    caption: str
    svg: str = ""
    text: str = ""
    page: str = ""  # HTML that steps through a computation
    classes: str = ""  # for the style sheet


@dataclass
class Outcome:
    lesson: Lesson
    claims: list[Claim] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    error: str = ""
    traceback: str = ""
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return not self.error and all(claim.ok for claim in self.claims)


class Lab:
    """Gives a lesson `data`, a random generator `rng` and `fit`, and takes its claims and pictures."""

    def __init__(self, outcome: Outcome, data: Dataset, trainer: Trainer) -> None:
        self.data = data
        self.rng = generator()
        self.fit = trainer.fit
        self._outcome = outcome

    def claim(
        self,
        text: str,
        measured: SupportsFloat,
        expected: Expected,
        *,
        control: Control,
        unit: str = "",
        judged: bool = True,
    ) -> None:
        """Adds a claim that must hold for any images."""
        with tn.no_grad():
            claim = Claim(text, float(measured), expected, control[0], float(control[1]), unit, judged)
        self._outcome.claims.append(claim)
        say_claim(claim)

    def equal(
        self,
        text: str,
        value: Array,
        reference: Array,
        *,
        within: float,
        control: tuple[str, Array],
        measure: Callable[[Array, Array], float] = difference,
    ) -> None:
        """Claims that a value equals the reference, and that the control's value does not."""
        name, other = control
        self.claim(
            text, measure(value, reference), at_most(within), control=(name, measure(other, reference))
        )

    def finding(
        self, text: str, measured: float, expected: Expected, *, control: Control, unit: str = ""
    ) -> None:
        """Adds a claim that was found on MNIST. On other images it is measured, but not judged."""
        self.claim(text, measured, expected, control=control, unit=unit, judged=self.data.is_mnist)

    def accuracy(
        self, text: str, measured: float, *, published: Expected, on_sample: Expected, control: Control
    ) -> None:
        """Adds a claim about test accuracy. Only a full run is compared with the published value."""
        run = "with the published settings" if self.data.full else "in a smaller run than the published one"
        text = f"{text} (test accuracy on {self.data.name}, {run})"
        self.finding(text, measured, published if self.data.full else on_sample, control=control, unit="%")

    def verify(self, derivation: Derivation, seed: int) -> None:
        """Claims that a derivation agrees with the engine and with finite differences, on random inputs."""
        proof = prove(derivation, seed)
        self._outcome.proofs.append(proof)
        report = proof.report
        expected = at_most(1e-7)
        # A check can also fail with no large error, as when a formula raises at some sizes.
        error = math.nan if not report.ok and report.error in expected else report.error
        self.claim(
            f"{derivation.title}: the formulas agree with the engine and with finite differences "
            f"(largest relative error in {report.examples} random cases)",
            error,
            expected,
            control=(derivation.mistake[0], proof.control.error),
        )
        if not report.ok:
            say(str(report))

    def exhibit(self, caption: str, **content: str) -> None:
        """Adds an `Exhibit` to the report."""
        self._outcome.exhibits.append(Exhibit(caption, **content))

    def figure(self, caption: str, figure: Figure) -> None:
        svg = io.StringIO()
        with matplotlib.rc_context({"svg.image_inline": True, "svg.hashsalt": "notes"}):
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        self.exhibit(caption, svg=svg.getvalue())

    def curves(
        self,
        caption: str,
        curves: Mapping[str, Array],
        xlabel: str = "iteration",
        ylabel: str = "cost",
        **settings: Any,
    ) -> None:
        """Adds a `plot_curves` figure."""
        self.figure(caption, plot_curves(curves, xlabel=xlabel, ylabel=ylabel, **settings))

    def images(self, caption: str, rows: Array, columns: int | None = None) -> None:
        """Adds a figure of rows that are as long as the data's images."""
        self.figure(caption, plot_images(rows, self.data.shape, columns))

    def drawing(self, caption: str, picture: Picture, classes: str = "drawing") -> None:
        try:
            self.exhibit(caption, svg=picture.svg(), classes=classes)
        except ImportError as error:  # the claims do not depend on it
            self.exhibit(caption, text=str(error))

    def steps(self, caption: str, cost: Callable[..., Array], **inputs: Array) -> None:
        """Adds a page that steps through the cost's forward pass and its backward pass."""
        self.exhibit(caption, page=page_of(Folding(call_of(cost, inputs))), classes="wide")
