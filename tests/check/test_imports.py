"""Each checked file gets its own helpers, and no other file's."""

import os
import py_compile
import re
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.check.grading.helpers import RIGHT, UNCHECKED, WRONG, outcome
from tinygrad_nn.cli import app

# The teacher's helper has other values under the same names, so a leak in either direction shows.
TEACHERS, GOOD, BAD = "POWER, SLOPE = 3, 3", "POWER, SLOPE = 2, 3", "POWER, SLOPE = 3, 4"
ADD_LIB = "import os, sys; sys.path.append(os.path.join(os.path.dirname(__file__), 'lib')); "
FORMS = {
    "module": ("helpers.py", "import helpers"),
    "package": ("tools/helpers.py", "from tools import helpers"),
    "namespace package": ("bare/helpers.py", "import bare.helpers as helpers"),
    "through another helper": ("helpers.py", "from tools.relay import helpers"),
    "by name": ("helpers.py", "import importlib; helpers = importlib.import_module('helpers')"),
    "added folder": ("lib/helpers.py", ADD_LIB + "import helpers"),
    "name of a library": ("wave.py", "import wave as helpers"),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def homework(folder, values, form="module", is_lazy=False):
    helper, statement = FORMS[form]
    outside, inside = ("", statement) if is_lazy else (statement, "")
    sources = {
        "hw.py": f"{outside}\ninputs = {{'w': 0.5}}\n"
        f"def cost(w):\n    {inside}\n    return w**helpers.POWER\n"
        f"def by_hand(w):\n    {inside}\n    return helpers.SLOPE * w**2\n",
        "tools/__init__.py": "",
        "tools/relay.py": "import helpers",
    }
    for name, source in (sources | ({helper: values} if values else {})).items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(source, encoding="utf-8")
    return Path(folder, "hw.py")


def status(submission, reference):
    """The submission is left with no forward pass, so that both files run in one process."""
    submission.write_text(submission.read_text().replace("def cost", "def unused"))
    return outcome(submission, reference)[0]


def check_alone(*paths):
    return CliRunner().invoke(app, ["check", *map(str, paths)], catch_exceptions=False)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("teacher_is_lazy", [False, True])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_submission_and_the_reference_each_use_their_own(form, teacher_is_lazy, is_lazy):
    reference = homework("teacher", TEACHERS, form, teacher_is_lazy)
    assert status(homework("good", GOOD, form, is_lazy), reference) == RIGHT
    assert status(homework("bad", BAD, form, is_lazy), reference) == WRONG
    assert status(homework("none", None, form, is_lazy), reference) == UNCHECKED


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_files_that_are_checked_alone_each_use_their_own(form, is_lazy):
    right, wrong = homework("right", TEACHERS, form, is_lazy), homework("wrong", BAD, form, is_lazy)
    before = list(sys.path), list(sys.meta_path)
    result = check_alone(right, wrong, right)
    assert (result.exit_code, result.output.count("Right:")) == (1, 2)
    assert check_alone(right, homework("none", None, form, is_lazy)).exit_code == 2
    assert (sys.path, sys.meta_path) == before


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_helper_does_not_replace_a_library_for_the_reference(is_lazy):
    reference = homework("teacher", None, "name of a library", is_lazy)
    reference.write_text(re.sub(r"helpers\.\w+", "(3 * helpers.WAVE_FORMAT_PCM)", reference.read_text()))
    assert status(homework("good", GOOD, "name of a library"), reference) == RIGHT


def test_the_working_directory_of_python_m_supplies_no_helpers(monkeypatch):
    reference, submission = homework("teacher", TEACHERS).resolve(), homework("none", None).resolve()
    monkeypatch.chdir("teacher")
    monkeypatch.setattr(sys, "path", [os.getcwd(), *sys.path])
    assert "No module named 'helpers'" in outcome(submission, reference)[1]


def test_helpers_on_the_search_path_serve_those_who_have_none(monkeypatch):
    reference = homework("teacher", TEACHERS)
    monkeypatch.syspath_prepend(reference.parent.resolve())
    assert status(homework("bad", BAD), reference) == WRONG
    assert status(homework("none", None), reference) == RIGHT


@pytest.mark.parametrize("form", ["module", "package", "added folder"])
def test_a_helper_is_read_from_its_source_and_not_from_a_stale_cache(form):
    path = homework("student", TEACHERS, form)
    helper = Path("student", FORMS[form][0])
    py_compile.compile(str(helper), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    written = helper.stat()
    helper.write_text(BAD, encoding="utf-8")
    os.utime(helper, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert check_alone(path).exit_code == 1


def test_a_file_that_changes_the_working_directory_does_not_change_the_next_path():
    right, wrong = homework("right", TEACHERS), homework(".", BAD)
    right.write_text(right.read_text() + "import os; os.chdir(os.path.dirname(__file__))")
    assert check_alone(right, wrong).exit_code == 1


def test_the_mistake_is_named_through_the_submissions_helper():
    reference = Path("reference.py")
    reference.write_text(
        "import numpy as np\ninputs = {'w': np.arange(3.0)}\ndef cost(w): return w @ w", encoding="utf-8"
    )
    Path("slopes.py").write_text("def slope(w): dw = -2 * w; return dw", encoding="utf-8")
    Path("a.py").write_text("from slopes import slope\ndef by_hand(w): return slope(w)", encoding="utf-8")
    assert outcome("a.py", reference)[1].endswith("The sign is reversed at slopes.py, line 1.")
