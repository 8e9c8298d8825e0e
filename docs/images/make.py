"""Makes the pictures in this folder: python docs/images/make.py [FOLDER]."""

import io
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.image import imread

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz.picture import GREY, INK, ORANGE

DPI = 170
THETA1, THETA2 = np.array([[-1.5, 2, 1], [1, -2, -1.5]]), np.array([[-1, 2, 2.5]])
INPUTS = {"W1": THETA1[:, 1:], "b1": THETA1[:, 0], "W2": THETA2[:, 1:], "b2": THETA2[:, 0]}
X, Y = np.array([1.0, 0.0]), np.array([1.0])


def graph(W1, b1, W2, b2, x, y):
    z2 = F.linear(x, W1, b1)
    a2 = tn.sigmoid(z2)
    z3 = F.linear(a2, W2, b2)
    a3 = tn.sigmoid(z3)
    J = F.binary_cross_entropy(a3, y, reduction="none")
    return tn.draw(J)


def cost(W1, b1, W2, b2, x, y):
    z2 = W1 @ x + b1
    a2 = tn.sigmoid(z2)
    z3 = W2 @ a2 + b2
    a3 = tn.sigmoid(z3)
    return -np.sum(y * np.log(a3) + (1 - y) * np.log(1 - a3))


def paste(figure, picture, left, top):
    """Puts a picture on the figure at its own size. Places are in inches from the top left."""
    picture.png_dpi = DPI
    pixels = imread(io.BytesIO(picture.pipe("png")))
    bottom = figure.get_figheight() - top - len(pixels) / DPI
    figure.figimage(pixels, left * DPI, bottom * DPI, zorder=-1)


def overview(path):
    """One small network three ways: its neurons, its derivation and its graph."""
    figure = Figure((12.4, 10.0), dpi=DPI)

    def write(left, top, text, **look):
        figure.text(left, figure.get_figheight() - top, text, transform=figure.dpi_scale_trans, **look)

    def heading(left, top, text):
        write(left, top, text, family="monospace", size=13, weight="bold", color=GREY)

    heading(0.3, 0.4, "tn.draw_network(model, x, y=y)")
    paste(figure, tn.draw_network([THETA1, THETA2], X, y=Y), 0.1, 0.55)
    heading(8.6, 0.4, "tn.explain(cost, **inputs)")
    derivation = tn.explain(cost, **INPUTS, x=X, y=Y)
    with rc_context({"mathtext.fontset": "cm"}):
        for i, formula in enumerate(derivation.backward):
            colour = ORANGE if formula.text.startswith("δ") else INK
            left, right = formula.latex.replace(r"\frac", r"\dfrac").split(" = ", 1)
            top = 1.1 + 0.5 * i + 0.17 * max(i - 1, 0)
            write(9.2, top, f"${left}$", size=17, color=colour, ha="right")
            write(9.25, top, f"$= {right}$", size=17, color=colour)
        heading(0.3, 5.5, "tn.draw(J)")
        parameters = {name: tn.Tensor(value, requires_grad=True) for name, value in INPUTS.items()}
        paste(figure, graph(**parameters, x=X, y=Y), 0.9, 5.3)
        figure.savefig(path)


def classifier(path):
    tn.manual_seed(0)
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    X, y = rng.random((128, 784), np.float32), rng.integers(10, size=128)
    loss = F.cross_entropy(model(X), y)
    tn.draw(loss, path)


def recurrent(path):
    rng = np.random.default_rng(0)
    U, W = (tn.Tensor(0.1 * rng.normal(size=(n, 32)), requires_grad=True) for n in (8, 32))
    h = np.zeros((16, 32))
    for x in rng.normal(size=(50, 16, 8)):
        h = np.tanh(x @ U + h @ W)
    loss = np.mean(h**2)
    tn.draw(loss, path)


def steps(path):
    """The page that steps through the small network. This needs Playwright and Chromium."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        tn.draw(cost, file := Path(folder, "steps.html"), inputs=INPUTS | {"x": X, "y": Y})
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 580})
        page.goto(file.as_uri())
        page.keyboard.press("End")
        page.keyboard.press("ArrowLeft")
        page.screenshot(path=path)


def layers(path):
    """The packages, each above those that it may import, and the path of three calls through them."""
    rows = [
        "cli", "notes", "check   distributed   pretrain", "viz", "nn   optim   data   checkpoint", "formulas",
        "fast", "compiler   anomaly", "transforms", "capture", "ir", "ops", "engine",
    ]  # fmt: skip
    calls = {
        "loss.backward()": {"engine": "the chain rule", "ops": "each op's rules", "fast": "quicker rules"},
        "check.verify(…)": {
            "check": "verdict, diagnosis", "formulas": "the right formula", "transforms": "the true gradient",
            "capture": "records the cost", "ir": "runs it again", "ops": "each op's rules",
            "engine": "the chain rule",
        },
        "tn.jit(step)(x)": {
            "compiler": "guards, machine code", "capture": "records the step", "ir": "simplifies it",
            "ops": "definitions, rules", "engine": "the chain rule",
        },
    }  # fmt: skip
    figure = Figure((9.6, 5.2))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 9.6), ylim=(len(rows), -1.2))
    axes.set_axis_off()
    height = {row.split()[0]: y for y, row in enumerate(rows)}
    for y, row in enumerate(rows):
        axes.axhspan(y - 0.44, y + 0.44, color="#f0f1f4", linewidth=0)
        axes.text(0.15, y, row, family="monospace", va="center", color=INK)
    for x, (call, parts) in zip((3.4, 5.3, 7.4), calls.items(), strict=True):
        axes.text(x - 0.05, -0.85, call, family="monospace", weight="bold", va="center", color=INK)
        axes.plot([x] * len(parts), sorted(height[package] for package in parts), "o-", color=ORANGE)
        for package, job in parts.items():
            axes.text(x + 0.15, height[package], job, va="center", color=INK)
    with rc_context({"svg.hashsalt": "layers"}):  # so that the file is the same each time
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    overview(folder / "overview.png")
    classifier(folder / "classifier.svg")
    layers(folder / "layers.svg")
    recurrent(folder / "recurrent.svg")
    if find_spec("playwright") and shutil.which("chromium"):
        steps(folder / "steps.png")
    tn.draw_network([[[-30, 20, 20], [10, -20, -20]], [[-10, 20, 20]]], [1, 1], folder / "xnor.svg")
