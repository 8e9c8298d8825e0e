"""The page that steps through a computation, in Chromium, with no network."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tinygrad_nn as tn
from tests.viz.costs import EXERCISE4, RECURRENT, exercise4, recurrent
from tinygrad_nn import nn
from tinygrad_nn.cli import app

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium")
MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(params=[390, 1200])
def visit(request, browser, tmp_path, monkeypatch):
    """Opens a file. The page must raise no error, fetch nothing, and fit its window."""
    monkeypatch.chdir(tmp_path)
    context = browser.new_context(viewport={"width": request.param, "height": 800}, offline=True)
    page, complaints = context.new_page(), []
    page.set_default_timeout(10_000)
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda sent: sent.is_navigation_request() or complaints.append(sent))

    def go_to(name):
        page.goto(Path(name).resolve().as_uri())
        return page

    yield go_to
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    context.close()
    assert complaints == []


def text(page, selector):
    return " | ".join(page.locator(selector).all_inner_texts())


def test_the_keys_go_forward_and_then_backward(visit):
    tn.draw(exercise4, "cost.html", inputs=EXERCISE4)
    page, seen = visit("cost.html"), {}
    while page.get_attribute("#next", "aria-disabled") == "false":
        page.keyboard.press("ArrowRight")
        assert page.locator(".card.current").count() == 1
        seen[text(page, "#panel h2")] = [text(page, part) for part in ("#position", ".marked", "#panel")]
    position, line, panel = seen["a3 = σ(z3)"]
    assert (position, line.endswith("a3 = 1 / (1 + np.exp(-z3))")) == ("Forward pass, step 7 of 10", True)
    position, line, panel = seen["Back through z3 = a2 @ Theta2ᵀ"]
    assert position == "Backward pass, step 4 of 8"
    assert line.endswith("z3 = a2.dot(Theta2.T)")
    assert "∇a2 = ∇z3 @ Theta2" in panel
    assert "∇a2 50×26" in panel
    assert "∇z3 = ∇a3 × a3 × (1 − a3)" in seen["Back through a3 = σ(z3)"][2]
    page.keyboard.press("ArrowLeft")
    assert text(page, "#position") == "Backward pass, step 7 of 8"
    page.keyboard.press("Home")
    assert text(page, "#position") == "The inputs"


def test_the_mouse_steps_and_unfolds_a_loop(visit):
    tn.draw(recurrent, "cost.html", inputs=RECURRENT)
    page = visit("cost.html")
    page.click("#next")
    folded = text(page, "#position")
    page.get_by_label("Unfold steps 1 to 19").click()
    assert page.locator(".card", has_text="tanh").count() == 20
    page.locator(".card .label", has_text="softmax").click()
    assert text(page, "#panel h2") == "p = softmax(h, axis=1)"
    page.get_by_label("Fold steps 1 to 19").click()
    assert page.locator(".card", has_text="tanh").count() == 1
    page.click("#last")
    page.click("#back")
    assert text(page, "#position").startswith("Backward pass")
    page.click("#first")
    page.click("#next")
    assert text(page, "#position") == folded


def test_a_module_folds_by_keyboard_and_a_name_stays_text(visit):
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    tn.draw(model(tn.Tensor(np.ones((4, 2), np.float32), name=MARKUP)).sum(), "model.html", depth=0)
    page = visit("model.html")
    assert MARKUP in text(page, ".card")
    page.get_by_label("Unfold Sequential").focus()
    page.keyboard.press("Enter")
    assert page.locator(".card", has_text="Linear").count() == 2
    page.keyboard.press("Enter")
    assert page.locator(".card", has_text="Linear").count() == 0


def test_a_notebook_shows_it_inline(visit):
    picture = tn.draw(exercise4, "cost.html", inputs=EXERCISE4)
    Path("notebook.html").write_text(picture._repr_mimebundle_()["text/html"], encoding="utf-8-sig")
    frame = visit("notebook.html").frame_locator("iframe")
    frame.locator("#next").click()
    assert frame.locator("#position").inner_text() == "Forward pass, step 1 of 10"


def test_feedback_opens_at_the_first_step_that_differs(visit):
    source = (Path(__file__).parents[2] / "examples/broken_network.py").read_text(encoding="utf-8")
    Path("net.py").write_text(source.replace("X @ W1 + b1", f"X @ W1 + b1  # {MARKUP}"), encoding="utf-8")
    for _ in range(2):  # a page of our own may be written over
        assert CliRunner().invoke(app, ["check", "net.py", "--out", "feedback"]).exit_code == 1
    page = visit("feedback/net_py.html")
    assert "The sigmoid's derivative is missing" in text(page, "#message")
    assert text(page, "#panel h2") == "Back through z = X @ W1 + b1"
    assert text(page, ".marked").endswith(MARKUP)
    assert text(page, ".comparison.wrong p") == (
        "Your ∇W1 differs from the right one. | Your ∇b1 differs from the right one."
    )
    assert page.locator("td.differs").count() == 12
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    assert text(page, ".comparison p") == "Your ∇W2 is right. | Your ∇b2 is right."


def test_graded_feedback_has_a_tab_for_each_function(visit):
    assert CliRunner().invoke(app, ["new", "ref.py", "--assignment"]).exit_code == 0
    source = Path("ref.py").read_text(encoding="utf-8").replace("np.exp(-x)", "np.exp(x)")
    Path("a.py").write_text(
        source.replace("return dout @ w.T,", f"raise ValueError({MARKUP!r});"), encoding="utf-8"
    )
    CliRunner().invoke(app, ["check", "a.py", "--against", "ref.py", "--out", "marks"])
    page = visit("marks/a_py.html")
    assert text(page, "#tabs [aria-pressed=true]") == "sigmoid_backward: 0 of 3"
    assert text(page, ".comparison p") == "Your result differs from the right one."
    page.get_by_text("dense_backward: 0 of 4").click()
    assert MARKUP in text(page, "#message")
    assert not page.is_visible("#next")
