"""Each right derivation passes, and each planted mistake is caught, located and named.

TINYGRAD_NN_EFFORT=200 tries 1,000 cases of each right one. Any effort above 1 tries every mistake.
test_diagnoses.py tries most of them at any effort, on fixed inputs.
"""

import os

import pytest

from tests.check.catalogue import load, source_of, verdict
from tests.check.catalogue.further import FURTHER
from tests.check.catalogue.later import LATER
from tests.check.catalogue.mistakes import MISTAKES
from tinygrad_nn import check
from tinygrad_nn.check import diagnosis, verification

EFFORT = int(os.environ.get("TINYGRAD_NN_EFFORT", "1"))
KINDS = {
    "scale", "sign", "missing-derivative", "extra-derivative", "wrong-derivative", "missing-term",
    "extra-term", "scaled-term", "transpose", "layout", "shape", "wrong-operand", "overwrite", "mutation",
}  # fmt: skip
# These are caught, but get another kind than their label, or none. docs/checking.md counts them.
MISNAMED = set(
    """
    convolution-2 convolution-3 layer_norm-3 octave_port-2 octave_port-6 deep_lists-3
    deep_lists-4 two_layer-3 siamese-4 graph_net-2 graph_net-5 distillation-1 bishop-4 bishop-5
    triplet-1 cbow-3 poisson-4 lstm-0 lstm-1 lstm-8 gated-7 leaky_state-2 additive-3 machine-2 machine-3
    """.split()  # noqa: SIM905
)


def planted(table):
    return [
        pytest.param(name, row, id=f"{name}-{i}")
        for name, rows in table.items()
        for i, row in enumerate(rows)
        if f"{name}-{i}" not in MISNAMED
    ]


def assert_a_repair_works(name, edits, found):
    if found.repair and "every gradient is right" in found.text and found.text.count(".py, line") == 1:
        lines = source_of(name, edits).splitlines(keepends=True)
        rest = "".join(lines[found.line - 1 :]).replace(found.code, found.repair, 1)
        assert verdict(load(name, [source_of(name), "".join(lines[: found.line - 1]) + rest]), max_examples=3)


@pytest.fixture
def diagnosis_alone(monkeypatch):
    """Shrinking and the right formula take half the time, and other tests cover them."""
    if EFFORT == 1:
        monkeypatch.setattr(verification, "shrink", lambda strategy, fails, known, seed: known)
        monkeypatch.setattr(diagnosis.messages, "right_formula", lambda *args: "")


@pytest.mark.parametrize("name", [*MISTAKES, *FURTHER, *LATER])
def test_a_right_derivation_passes(name):
    report = verdict(load(name), max_examples=5 * EFFORT)
    assert report.ok, report
    assert report.examples == 5 * EFFORT
    assert all(row.checked and row.engine is not None and row.engine_ok for row in report.rows)


@pytest.mark.parametrize("name", MISTAKES)
def test_every_kind_is_planted(name):
    assert {row[0] for row in MISTAKES[name]} == KINDS


@pytest.mark.usefixtures("diagnosis_alone")
@pytest.mark.parametrize(("name", "row"), planted(MISTAKES)[:: 1 if EFFORT > 1 else 5])
def test_a_mistake_is_located_and_named(name, row):
    kind, where, *edits = row
    found = verdict(load(name, edits)).diagnosis
    assert found.kind == kind, found.text
    assert where in (found.where, found.where.partition("[")[0]), found.text
    assert_a_repair_works(name, edits, found)


@pytest.mark.usefixtures("diagnosis_alone")
@pytest.mark.parametrize(("name", "row"), planted(FURTHER | LATER)[:: 1 if EFFORT > 1 else 19])
def test_a_further_mistake_is_named(name, row):
    kinds, *edits = row
    found = verdict(load(name, edits)).diagnosis
    assert found.kind in kinds.split(), found.text
    assert_a_repair_works(name, edits, found)


def test_two_mistakes_are_both_repaired(monkeypatch):
    monkeypatch.setattr(diagnosis.repairs, "SECONDS", 60)
    monkeypatch.setattr(diagnosis.messages, "LONGEST_SEARCH", 300)
    edits = [" * np.int64(A2 > 0)", "", "lambd / m * W1", "lambd * W1"]
    found = verdict(load("columns", edits)).diagnosis
    assert (found.kind, found.where) == ("missing-derivative", "Z2")
    assert "With these changes, every gradient is right" in found.text


def test_what_no_guess_reproduces_is_still_located_with_the_right_formula(monkeypatch):
    monkeypatch.setattr(diagnosis.repairs, "SECONDS", 2)
    report = verdict(load("sparse_autoencoder", ["d3 @ W2 +", "np.sin(np.cumsum(a2, 0)) +"]))
    assert (report.diagnosis.kind, report.wrong[0]) == ("unknown", "z2")
    assert "δ2 = " in report.diagnosis.text


def test_a_match_on_the_given_inputs_alone_names_nothing():
    report = check.compare(lambda x: x**3, lambda x: 6 * x**2 + (x - 1), inputs={"x": 1.0})
    assert report.diagnosis.kind != "scale"
