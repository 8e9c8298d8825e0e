"""The words of each diagnosis in the catalogue, on fixed inputs, against diagnoses.txt.

After a change of wording, `python -m tests.check.test_diagnoses` writes that file again. Read its diff.
"""

import functools
import itertools
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.check.catalogue import load
from tests.check.catalogue.further import FURTHER
from tests.check.catalogue.later import LATER
from tests.check.catalogue.mistakes import MISTAKES
from tinygrad_nn import check
from tinygrad_nn.check import diagnosis, search, strategies

FILE = Path(__file__).with_name("diagnoses.txt")
PLANTED = {name: [(kind, *edits) for kind, _, *edits in rows] for name, rows in MISTAKES.items()}
ROWS = {
    f"{name}-{i}": row for name, rows in (PLANTED | FURTHER | LATER).items() for i, row in enumerate(rows)
}


@functools.cache
def fixed_inputs(name, style):
    """The smallest sizes of that style, whichever way Hypothesis would choose them."""
    inputs, draw_sizes = load(name).inputs, strategies.draw_sizes

    def smallest(draw, specs):
        letters = {letter for spec in specs for axis in spec.axes for letter in strategies.letters_in(axis)}
        answers = iter([style, (1,) * len(letters) if style == "different" else (0,) * len(letters)])
        return draw_sizes(lambda _: next(answers), specs)

    with mock.patch.object(strategies, "draw_sizes", smallest):
        return inputs if isinstance(inputs, dict) else search.cases(inputs, 1, 0)[0]


def diagnosis_of(key, seconds=60):
    """With no `seconds` for repairs, the searches by the engine name the mistake alone."""
    name = key.rpartition("-")[0]
    np.random.seed(0)  # one derivation draws its dropout mask
    for style in ("different", "square"):  # a missing transpose raises unless the sizes are equal
        try:
            with (
                mock.patch.object(diagnosis.messages, "right_formula", lambda *_: ""),
                mock.patch.object(diagnosis.repairs, "SECONDS", seconds),
                mock.patch.object(diagnosis.messages, "LONGEST_SEARCH", 120),
            ):
                inputs, module = fixed_inputs(name, style), load(name, ROWS[key][1:])
                found = check.compare(module.cost, getattr(module, "by_hand", None), inputs=inputs).diagnosis
        except check.CheckError:
            continue
        if found:
            return f"{key}: {found.kind} at {found.where}\n{found.text}"
    return f"{key}: not seen on these inputs"


def recorded():
    return {text.partition(":")[0]: text for text in FILE.read_text("utf-8").strip().split("\n\n")}


def again(key, text):
    """A search for a repair that is slow, or finds none, is left out."""
    return diagnosis_of(key, 0 if "No small edit" in text else 60)


@pytest.mark.parametrize(("key", "text"), recorded().items(), ids=recorded())
def test_a_diagnosis_word_for_word(key, text):
    assert again(key, text) == text
    assert text.split()[1] in ROWS[key][0].split()


if __name__ == "__main__":
    FILE.write_text("\n\n".join(itertools.starmap(again, recorded().items())) + "\n", "utf-8")
