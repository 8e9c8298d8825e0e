"""Drawings of plain functions, and the data of the page that steps through them."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as hs

import tinygrad_nn as tn
from tests.viz.costs import EXERCISE4, RECURRENT, exercise4, recurrent
from tests.viz.pictures import cards
from tinygrad_nn.viz.drawing import call_of
from tinygrad_nn.viz.folding import Folding
from tinygrad_nn.viz.stepping import graph_of


def test_a_real_cost_has_one_card_for_each_variable_and_fits_a_laptop():
    picture = tn.draw(exercise4, inputs=EXERCISE4)
    found = cards(picture)
    assert set(found) == {*EXERCISE4, "Theta1", "Theta2", "a1", "z2", "a2", "z3", "a3", "Y", "fit", "J"}
    assert found["z2"][1].startswith("z2 = a1 @ Theta1ᵀ 50×25")
    assert found["a3"][1].startswith("a3 = σ(z3) 50×10")
    assert [found[name][0] for name in ("theta", "X", "J")] == ["parameter", "input", "result"]
    svg = ElementTree.fromstring(picture.svg())
    width, height = (float(svg.get(side).removesuffix("pt")) * 4 / 3 for side in ("width", "height"))
    assert width <= 1366
    assert height <= 768


def test_a_loop_is_folded_and_a_softmax_is_one_card():
    texts = [text for _, text in cards(tn.draw(recurrent, inputs=RECURRENT)).values()]
    assert any(text.startswith("p = softmax(h, axis=1)") for text in texts)
    assert "steps 1 to 19" in tn.draw(recurrent, inputs=RECURRENT).source


def test_the_gradients_are_the_engines():
    graph = graph_of(Folding(call_of(recurrent, RECURRENT), None, True))
    [shown] = [unit["gradient"]["cells"] for unit in graph if unit.get("name") == "W"]
    np.testing.assert_allclose(shown, tn.grad(recurrent, 1)(*RECURRENT.values()))


def expressions():
    operations = [
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} / {})",
        "({} @ {})",
        "(-{} * {}.T)",
        "({} ** 2 - {})",
    ]
    return hs.recursive(
        hs.sampled_from(["W", "V", "np.tanh(W)", "((-V) ** 2)"]),
        lambda inner: hs.builds(str.format, hs.sampled_from(operations), inner, inner),
        max_leaves=3,
    )


def evaluated(text, scope):
    python = text.translate(str.maketrans({"−": "-", "×": "*", "÷": "/", "^": "**", "∇": "d", "ᵀ": ".T"}))
    return eval(python, vars(np) | scope)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(expressions())
def test_each_formula_and_each_rule_gives_the_numbers_beside_it(source):
    scope = {"np": np}
    exec(f"def cost(W, V):\n    z = {source} * W\n    return np.sum(z * z)", scope)
    rng = np.random.default_rng(0)
    graph = graph_of(
        Folding(
            call_of(scope["cost"], dict(zip("WV", rng.uniform(1, 2, (2, 2, 2)), strict=True))), None, True
        )
    )
    arrays = {unit["name"]: np.array(unit["value"]["cells"]) for unit in graph}
    arrays |= {f"d{unit['name']}": np.array(unit["gradient"]["cells"]) for unit in graph if unit["gradient"]}
    whole = [unit for unit in graph if unit["formula"] and unit["shape"]]
    assert whole
    for unit in whole:
        np.testing.assert_allclose(evaluated(unit["formula"], arrays), unit["value"]["cells"])
        for _, rule, share in unit["rules"]:
            if "…" not in rule:
                np.testing.assert_allclose(evaluated(rule, arrays), share["cells"], atol=1e-12)


def test_a_graph_that_is_too_large_to_step_through_is_refused(tmp_path):
    y = tn.Tensor(1.0, requires_grad=True)
    for _ in range(6000):
        y = np.sin(y)
    with pytest.raises(ValueError, match="6,001 nodes, and a page can step through 5,000"):
        tn.draw(y, tmp_path / "graph.html")
    assert not list(tmp_path.iterdir())


def test_the_page_of_a_graph_whose_values_were_freed_has_its_rules(tmp_path):
    W = tn.Tensor(np.ones((20, 20)), requires_grad=True)
    loss = np.tanh(W * 2).sum()
    loss.backward()
    page = tn.draw(loss, tmp_path / "graph.html").page
    assert re.search(r'"\\u2207v1 \\u00d7 2", null', page)


def test_bad_input():
    with pytest.raises(TypeError, match=r"tn\.draw\(cost, inputs="):
        tn.draw(exercise4)
    with pytest.raises(ValueError, match="returns one number"):
        tn.draw(lambda w: 2 * w, inputs={"w": np.ones(3)})
