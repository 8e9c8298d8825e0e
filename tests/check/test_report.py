import math

import pytest

from tinygrad_nn import check
from tinygrad_nn.check import Diagnosis, Report, Row
from tinygrad_nn.check.report import listed

RIGHT = Row("z", (5, 2), is_delta=True, hand=0.5, engine=0.5, numeric=0.50000012, hand_error=2e-16)
WRONG = Row("W<1>", (30,), False, hand=-1.23456789, numeric=2.0, hand_error=0.5, skipped=2, directions=8)


@pytest.mark.parametrize(
    ("names", "text"), [("a", "a"), ("ab", "a and b"), ("abc", "a, b and c"), ("abcd", "a, b, c and d")]
)
def test_names_are_listed_as_in_prose(names, text):
    assert listed(list(names)) == text


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        (Row("w", ()), "w|scalar|–|–|–|0e+00|ok"),
        (RIGHT, "δ z|5×2|0.5|0.5|0.5|2e-16|ok"),
        (WRONG, "W<1>|30|-1.23457|–|2|5e-01|WRONG, 2 skipped, 8 directions"),
        (Row("w", (2,), checked=False, engine_error=0.1), "w|2|–|–|–|–|not checked"),
        (Row("w", (2,), ok=False, hand_error=math.inf), "w|2|–|–|–|–|WRONG"),
        (Row("w", (2,), engine=0.0, engine_error=3e-9), "w|2|–|0|–|3e-09|ok"),
    ],
)
def test_a_rows_cells(row, cells):
    assert "|".join(row.cells()) == cells


def test_a_report_prints_its_verdict_its_table_and_its_notes():
    diagnosis = Diagnosis("sign", "Negate it.")
    report = Report([RIGHT, WRONG], diagnosis=diagnosis, notes=["One.", "Two."], sizes="m=3")
    assert repr(report) == str(report)
    assert str(report).split("\n") == [
        "Negate it.",
        "Smallest failing case: m=3",
        "",
        "      shape   by hand  engine  numeric  error",
        "δ z   5×2         0.5     0.5      0.5  2e-16  ok",
        "W<1>  30     -1.23457       –        2  5e-01  WRONG, 2 skipped, 8 directions",
        "",
        "One.",
        "Two.",
    ]
    assert (bool(report), report.wrong, report.skipped, report.error) == (False, ["W<1>"], 2, 0.5)
    assert diagnosis.where is None
    assert str(check.GradientError(report)) == str(report)


def test_an_empty_report():
    report = Report([])
    assert (bool(report), report.error, report.delta_factor, report.examples) == (False, 0, 1, 1)
    assert (report.diagnosis, report.smallest, report.sizes, report.inputs) == (None, None, None, {})
    assert str(report).count("\n") == 2


@pytest.mark.parametrize(
    ("rows", "examples", "text"),
    [
        ([RIGHT], 1, "Right: your derivation, the engine and finite differences agree."),
        ([Row("w", (1,), engine=1.0)], 2, "Right: the engine and finite differences agree on 2 cases."),
        ([Row("w", (), hand=1.0)], 1, "Right: your derivation and finite differences agree."),
        ([RIGHT, Row("w", (), engine=1.0, engine_ok=False)], 1, "Right: your derivation and finite"),
        ([Row("v", (), checked=False)], 1, "Nothing could be compared at this point."),
        ([RIGHT, WRONG], 1, "Wrong: W<1>."),
    ],
)
def test_the_verdict_claims_only_what_was_compared(rows, examples, text):
    found = Report(rows, examples=examples).verdict()
    assert found == text or (found.startswith(text) and not text.endswith("."))


@pytest.mark.parametrize(
    ("row", "colour", "shade"), [(RIGHT, "2a9d55", ""), (WRONG, "d1383d", "background:#d1383d26")]
)
def test_the_page_in_a_notebook(row, colour, shade):
    def line(cells, tag):
        return "".join(f'<{tag} style="padding:2px 10px">{cell}</{tag}>' for cell in cells)

    report = Report([row, row], diagnosis=Diagnosis("sign", "Negate it."), notes=["a < b", "c"])
    heads = line(["", "shape", "by hand", "engine", "numeric", "error", ""], "th")
    cells = line([cell.replace("<1>", "&lt;1&gt;") for cell in row.cells()], "td")
    assert report._repr_html_().replace("\n", "") == (
        f'<div><p style="white-space:pre-wrap;border-left:4px solid #{colour};padding-left:10px">'
        f'{report.verdict()}</p><table style="border-collapse:collapse;text-align:right">'
        f'<tr>{heads}</tr><tr style="{shade}">{cells}</tr><tr style="{shade}">{cells}</tr></table>'
        '<p style="white-space:pre-wrap;opacity:.75">a &lt; b</p>'
        '<p style="white-space:pre-wrap;opacity:.75">c</p></div>'
    )


def test_the_package_offers_what_it_lists_and_no_more():
    assert all(hasattr(check, name) for name in check.__all__)
    assert check.__getattr__("strategies").__name__ == "tinygrad_nn.check.strategies"
    with pytest.raises(AttributeError, match="has no attribute 'strategy'"):
        _ = check.strategy


def test_a_new_row_is_right_and_has_no_numbers():
    row = Row("w", ())
    assert (row.engine_ok, row.engine_error, row.error, row.directions) == (True, None, 0, 0)
