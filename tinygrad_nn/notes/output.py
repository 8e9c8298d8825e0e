"""The output folder. It is checked before training, and other programs' files in it are never replaced."""

import json
import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tinygrad_nn.notes import report
from tinygrad_nn.notes.errors import NotesError
from tinygrad_nn.notes.lab import Outcome

PAGE, RESULTS, STAGES = "index.html", "results.json", "stages"
KEYS = ("lesson", "claim", "expected", "measured", "ok")


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NotesError(
            f"Cannot write the report to {folder}: {error}. Choose another folder with --out."
        ) from error


@contextmanager
def _new_file_in(folder: Path) -> Iterator[Path]:
    """Creates an empty file, and removes it after the block if it is still there.

    On Windows, `tempfile` would try for ever in a folder that the user may not write to.
    """
    path = folder / f".draft-{uuid.uuid4()}"
    path.touch()
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def prepare(folder: Path) -> None:
    """Creates the folder. Raises if it is not writable, or if the report would replace another file."""
    with _writing_to(folder):
        for path in folder / PAGE, folder / RESULTS:
            if path.exists() and not (path.is_file() and _is_ours(path)):
                raise NotesError(f"{path} was not written by tinygrad-nn. Move it, or choose another --out.")
        for place in folder / STAGES, folder:
            place.mkdir(parents=True, exist_ok=True)
            with _new_file_in(place):
                pass


def write(folder: Path, outcomes: list[Outcome], page: str) -> None:
    """Writes the page and the results. Each file is replaced atomically."""
    rows = [dict(zip(KEYS, row, strict=True)) for outcome in outcomes for row in _rows(outcome)]
    for name, text in (PAGE, page), (RESULTS, json.dumps(rows, indent=1) + "\n"):
        with _writing_to(folder), _new_file_in(folder) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")
            draft.replace(folder / name)


def _rows(outcome: Outcome) -> Iterator[tuple[object, ...]]:
    for claim in outcome.claims:
        measured = claim.measured if math.isfinite(claim.measured) else None  # JSON has no NaN or inf.
        yield outcome.lesson.name, claim.text, claim.expected_text, measured, claim.ok
    if outcome.error:
        yield outcome.lesson.name, "The lesson runs to its end", "no error", outcome.error, False


def _is_ours(path: Path) -> bool:
    if path.name == PAGE:
        return report.SIGNATURE.encode() in path.read_bytes()
    try:
        return all(tuple(row) == KEYS for row in json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        return False
