import codecs
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.check.catalogue import source_of
from tests.check.helpers import environment
from tinygrad_nn.cli import app

SLIP = ("delta3 @ W2 * a2 * (1 - a2)", "delta3 @ W2")


def run(*args):
    result = CliRunner().invoke(app, list(args), catch_exceptions=False)
    return result.exit_code, result.output


@pytest.fixture
def starter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("new", "net.py")[0] == 0
    return tmp_path / "net.py"


def test_the_starter_is_right_and_is_never_overwritten(starter):
    starter.write_bytes(codecs.BOM_UTF8 + starter.read_bytes().replace(b"\n", b"\r\n"))
    saved = starter.read_bytes()
    assert run("new", "net.py")[0] == 2
    assert starter.read_bytes() == saved
    status, output = run("check", "net.py")
    assert (status, output[:6]) == (0, "Right:")


def test_a_slip_is_named_at_its_line(starter):
    starter.write_text(starter.read_text().replace(*SLIP).replace("def by_hand", "def mine"))
    status, output = run("check", "net.py:mine")
    assert status == 1
    assert output.startswith(
        "δ for z3 and the gradients of W2 and b2 are right. The mistake enters at z2.\n"
        "The sigmoid's derivative is missing at net.py, line 32:\n"
    )
    assert " * a2 * (1 - a2)" in output
    assert "Smallest failing case: m=3, " in output


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("m = len(X)", "m = = len(X)", "Syntax error at net.py, line 17"),
        ("def cost", "def loss", "no `cost`. It defines sigmoid (line 11), loss (line 15)"),
        ("def by_hand", "def mine", "no `by_hand`"),
        ("inputs = ", "given = ", "no `inputs`"),
        ("import numpy as np", "raise SystemExit", "SystemExit at net.py, line 3"),
        ('"z2":', '"z9":', "The known names are"),
    ],
)
def test_a_file_that_cannot_be_checked(starter, old, new, words):
    starter.write_text(starter.read_text().replace(old, new, 1))
    status, output = run("check", "net.py")
    assert status == 2
    assert words in output


def test_files_that_cannot_be_read(starter):
    starter.write_text(starter.read_text(), encoding="utf-16")
    status, output = run("check", "net.py", "absent.py")
    assert status == 2
    assert "UTF-8" in output
    assert "Cannot read absent.py" in output


def test_what_a_checked_cost_prints_is_not_shown(starter):
    starter.write_text("inputs = {'w': 3.0}\ndef cost(w):\n    print('noise')\n    return w * w, 2 * w\n")
    status, output = run("check", str(starter))
    assert status == 0
    assert "noise" not in output


def test_a_class_is_checked_against_a_reference(starter):
    source = starter.read_text()
    submissions = {
        "right.py": (source + "print('noise')", "right"),
        "slip.py": (
            source.replace(*SLIP),
            "wrong: δ for z3 and the gradients of W2 and b2 are right. The mistake enters at z2. The sigmoid",
        ),
        "partial.py": (
            source.replace('"b1": delta2.mean(axis=0),', ""),
            "wrong: No gradient is given for b1.",
        ),
        "own_cost.py": (source.replace("lam / ", "0 * lam / "), "wrong: The forward pass is wrong"),
        "hangs.py": ("import threading\nthreading.Event().wait()", "not checked: It exceeded the time limit"),
        "dies.py": ("import os\nos._exit(7)", "not checked: Its process ended with status 7."),
        "asks.py": ("input()", "not checked: asks.py has no `by_hand`. The program stopped at asks.py"),
        "nothing.py": (
            "def by_hand(**inputs): pass",
            "wrong: by_hand (nothing.py, line 1) returned nothing",
        ),
    }
    for name, (text, _) in submissions.items():
        starter.with_name(name).write_text(text)
    status, output = run("check", *submissions, "--against", "net.py", "--time-limit", "15")
    assert status == 2
    for line, (name, (_, expected)) in zip(
        output.splitlines()[: len(submissions)], submissions.items(), strict=True
    ):
        assert line.removeprefix(name).strip().startswith(expected)
    assert run("check", "net.py", "--against", "slip.py")[0] == 2


def test_submissions_that_return_cost_and_gradient(starter):
    source = source_of("softmax_regression")
    starter.write_text(source)
    starter.with_name("cost.py").write_text(source.replace("J = -np.sum", "J = np.sum"))
    status, output = run("check", "net.py", "cost.py", "--against", "net.py")
    assert status == 1
    right, wrong, *_ = output.splitlines()
    assert right.startswith("net.py   right: Compared: ")
    assert wrong.startswith("cost.py  wrong: The forward pass is wrong, whatever its gradient is.")


def test_the_first_line_says_which_gradient_is_still_none(starter):
    starter.write_text(starter.read_text().replace("delta2.mean(axis=0)", "None"))
    status, output = run("check", "net.py")
    assert status == 0
    assert output.splitlines()[0].endswith("Not compared: b1, X, Y and lam.")


@pytest.mark.parametrize(
    "source",
    [
        "inputs = {'w': 2.0}\ndef cost(w): return w * w, None",
        "import numpy as np\ninputs = {'w': np.ones(0)}\ndef cost(w): return w.sum(), w",
    ],
)
def test_a_file_in_which_nothing_is_compared_is_not_right(starter, source):
    starter.write_text(source)
    assert run("check", "net.py")[0] == 2


def test_a_submission_with_the_name_of_a_library_affects_no_other(starter):
    class_folder = starter.parent / "class"
    class_folder.mkdir()
    names = ["numpy.py", "random.py", "hypothesis.py", "a.py"]
    for name in names:
        (class_folder / name).write_text(starter.read_text())
    # As with the installed command, the working directory is not on the search path.
    script = "import sys; del sys.path[0]; from tinygrad_nn.cli import main; main()"
    command = [sys.executable, "-c", script, "check", *names, "--against", str(starter)]
    done = subprocess.run(command, cwd=class_folder, capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stderr) == (0, "4 right\n")


def test_what_a_c_library_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "train.py").write_text("import os\nos.write(1, b'an illegal value')\n")
    command = [sys.executable, "-m", "tinygrad_nn", "check", "train.py", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=environment())
    assert json.loads(done.stdout)[0]["verdict"] == "unchecked"
