"""The output folder: checked before any training, and never written over where a file is not ours."""

import json
import math
import tempfile
from pathlib import Path

from tinygrad_nn.notes import report
from tinygrad_nn.notes.errors import NotesError
from tinygrad_nn.notes.lab import Outcome

PAGE, RESULTS, STAGES = "index.html", "results.json", "stages"
KEYS = ("lesson", "claim", "expected", "measured", "ok")


def prepare(folder: Path) -> None:
    """Make the folder, or refuse it if the report could not be written there without loss."""
    try:
        for name, is_ours in (PAGE, _is_our_page), (RESULTS, _are_our_results):
            path = folder / name
            if path.exists() and not (path.is_file() and is_ours(path.read_bytes())):
                raise NotesError(f"{path} was not written by tinygrad-nn. Move it, or choose another --out.")
        for place in folder, folder / STAGES:
            place.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=place).close()
    except OSError as error:
        raise _unwritable(folder, error) from error


def write(folder: Path, outcomes: list[Outcome], page: str) -> None:
    """Write the page and the results, each whole or not at all."""
    results = json.dumps([row for outcome in outcomes for row in _rows(outcome)], indent=1)
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for name, text in (PAGE, page), (RESULTS, results + "\n"):
                Path(scratch, name).write_text(text, encoding="utf-8", errors="replace")
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise _unwritable(folder, error) from error


def _rows(outcome: Outcome) -> list[dict[str, object]]:
    rows: list[tuple[object, ...]] = [
        # JSON has no NaN or inf.
        (claim.text, claim.expected_text, claim.measured if math.isfinite(claim.measured) else None, claim.ok)
        for claim in outcome.claims
    ]
    if outcome.error:
        rows.append(("The lesson runs to its end", "no error", outcome.error, False))
    return [dict(zip(KEYS, (outcome.lesson.name, *row), strict=True)) for row in rows]


def _is_our_page(content: bytes) -> bool:
    return report.SIGNATURE.encode() in content


def _are_our_results(content: bytes) -> bool:
    try:
        return {tuple(row) for row in json.loads(content)} <= {KEYS}
    except (ValueError, TypeError):
        return False


def _unwritable(folder: Path, error: OSError) -> NotesError:
    return NotesError(f"Cannot write the report to {folder}: {error}. Choose another folder with --out.")
