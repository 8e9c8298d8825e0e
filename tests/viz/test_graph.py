import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.pictures import cards, fits_a_screen, groups
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

rng = np.random.default_rng(0)


def tracked(values, name=None):
    return tn.Tensor(values, requires_grad=True, name=name)


@pytest.mark.parametrize("after_backward", [False, True])
def test_values_and_gradients_before_and_after_backward(after_backward):
    a, b = tracked(2.0), tracked(5.0)
    y = np.log(a) + a * b - np.sin(b)
    if after_backward:
        y.backward()
    picture = tn.draw(y)
    assert isinstance(picture, graphviz.Digraph)
    assert cards(picture)["a"] == ("parameter", "a 2 ∇ 5.5")
    assert cards(picture)["b"] == ("parameter", "b 5 ∇ 1.716")
    assert cards(picture)["v2"] == ("computed", "v2 = a × b 10 ∇ 1")
    assert cards(picture)["y"] == ("result", "y = v3 − v4 11.65 ∇ 1")
    if not after_backward:
        assert a.grad is None
        y.backward()
    assert a.grad == 5.5


def test_it_shows_the_values_of_this_pass():
    w = tracked(3.0)
    for _ in range(2):
        loss = w * w
        before = cards(tn.draw(loss))["w"]
        loss.backward()
        w.data -= 1
    assert before == cards(tn.draw(loss))["w"] == ("parameter", "w 2 ∇ 4")


def test_large_arrays_get_a_summary_and_then_only_a_shape():
    W = tracked(np.linspace(-1, 1, 200).reshape(20, 10))
    loss = np.tanh(W * 2).sum()
    assert cards(tn.draw(loss))["v2"][1] == "v2 = tanh(v1) 20×10 −0.96 … 0.96 ∇ rms 1"
    loss.backward()
    assert cards(tn.draw(loss))["v2"][1] == "v2 = tanh(v1) 20×10"
    assert cards(tn.draw(loss))["W"][1].startswith("W 20×10 −1 … 1 ∇ rms")


def test_a_small_matrix_is_shown_in_full_and_its_transpose_has_no_card():
    W = tracked([[0.5, 1.0], [1.5, 2.0]])
    found = cards(tn.draw((np.array([1.0, 2.0]) @ W.T).sum()))
    assert found["W"] == ("parameter", "W 2×2 0.50 1.00 1.50 2.00 ∇ 1 2 1 2")
    assert "@ Wᵀ" in found["v1"][1] and "v2" not in found


def test_a_gradient_whose_square_would_be_zero_keeps_its_size():
    w = tracked(np.ones(9))
    assert cards(tn.draw((w * 1e-200).sum()))["w"][1].endswith("rms 1.0e−200")


def test_each_kind_of_node_looks_different():
    x, w, dead, bad = np.array([1.0, 2.0]), tracked([1.0, 1.0]), tracked(-1.0), tracked(0.0)
    J = np.sum(x * w * np.ones(2)) + tn.relu(dead) + np.sqrt(bad)
    picture = tn.draw(J)
    kinds = {name: kind for name, (kind, _) in cards(picture).items()}
    assert [kinds[name] for name in ("x", "w", "dead", "bad", "J")] == [
        "input", "parameter", "vanished", "nan", "result",
    ]  # fmt: skip
    looks = {line.partition("class=")[2] for line in picture.body if "class=" in line}
    assert len({look.partition(" ")[2] for look in looks}) == len(set(kinds.values())) == 7


def test_modules_are_boxes_down_to_a_depth():
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    loss = F.cross_entropy(model(rng.random((128, 784), np.float32)), rng.integers(10, size=128))

    def boxes(depth):
        return sorted(texts[0] for _, texts in groups(tn.draw(loss, depth=depth), "cluster"))

    assert [boxes(0), boxes(1)] == [[], ["Sequential"]]
    assert boxes(2) == boxes(None) == ["Linear", "Linear", "ReLU", "Sequential"]
    assert any(
        "Linear 128×256" in text and "weight 256×784" in text
        for _, text in cards(tn.draw(loss, depth=1)).values()
    )
    assert fits_a_screen(tn.draw(loss))


@pytest.mark.parametrize("kind", ["plain", "sum of losses", "cell"])
def test_a_recurrent_net_is_folded(kind):
    U, W, cell = (
        tracked(rng.normal(size=(8, 32)) / 10),
        tracked(rng.normal(size=(32, 32)) / 10),
        nn.RNNCell(8, 32),
    )
    h, total = np.zeros((16, 32), np.float32), 0
    for x in rng.normal(size=(50, 16, 8)).astype(np.float32):
        h = cell(x, h) if kind == "cell" else np.tanh(x @ U + h @ W)
        total = total + np.mean(h**2) if kind == "sum of losses" else 0
    loss = total or np.mean(h**2)
    picture = tn.draw(loss)
    (kind_of_fold, fold), *others = [card for card in cards(picture).values() if "steps 1 to 49" in card[1]]
    assert not others
    assert "at step 1: ∇" in fold
    assert kind_of_fold == ("folded" if kind == "sum of losses" else "vanished")
    assert fits_a_screen(picture)
    assert tn.draw(loss, fold_repeats=False).source.count("class=") > 50


def test_a_huge_graph_is_folded_or_refused():
    y = tracked(1.0)
    for _ in range(10_000):
        y = np.sin(y)
    assert len(cards(tn.draw(y))) == 3
    for choice in rng.integers(3, size=2000):
        y = (np.sin, np.cos, np.tanh)[choice](y)
    with pytest.raises(ValueError, match=r"12,001 nodes .* limit of 1,000\. Draw an earlier tensor"):
        tn.draw(y)


def test_a_tangled_graph_says_which_arrows_are_left_out():
    values = [tracked(1.0)]
    for i in range(200):
        values.append(
            (np.add, np.multiply, np.subtract)[rng.integers(3)](np.tanh(values[-1]), values[i // 3])
        )
    assert "longest arrows are left out" in tn.draw(values[-1]).svg()


@pytest.mark.parametrize("name", ["<b>{a|b}</b>", 'say "x"', "a\\N\\", "权重 &amp; ]]>", "two\nlines"])
def test_a_name_is_shown_as_typed(name):
    picture = tn.draw(tracked(1.0, name) * 2)
    assert groups(picture)[0][1][: name.count("\n") + 1] == name.split("\n")


def test_files_are_written_with_no_dot_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for suffix, start in {"svg": b"<?xml", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        picture = tn.draw(tracked(1.0) * 2, tmp_path / f"图 1.{suffix}")
        assert (tmp_path / f"图 1.{suffix}").read_bytes().startswith(start)
    assert "<svg" in picture._repr_mimebundle_()["image/svg+xml"]
    assert picture.render(tmp_path / "rendered", format="svg") == str(tmp_path / "rendered.svg")
    assert (tmp_path / "rendered.svg").read_bytes().startswith(b"<?xml")


def test_bad_input(tmp_path):
    w = tracked(1.0)
    with pytest.raises(ValueError, match=r"Use one of \.svg, \.png, \.pdf, \.dot"):
        tn.draw(w * 2, tmp_path / "graph.bmp")
    assert not list(tmp_path.iterdir())
    with pytest.raises(tn.GraphError, match="requires_grad=True"):
        tn.draw(tn.Tensor(1.0) * 2)
    with pytest.raises(tn.GraphError, match="Draw one computed from it"):
        tn.draw(w)
    with pytest.raises(TypeError, match=r"tn\.draw\(model\(x\)\)"):
        tn.draw(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="depth"):
        tn.draw(w * 2, depth=-1)
    old, new = w * 2, w * 3
    old.backward()
    new.backward()
    with pytest.raises(tn.GraphError, match="Compute the tensor again"):
        tn.draw(old)


def test_in_a_notebook_it_shrinks_to_the_cell():
    svg = tn.draw(tracked(1.0) * 2)._repr_mimebundle_()["image/svg+xml"]
    assert "max-width: 100%" in ElementTree.fromstring(svg).get("style")


def test_drawing_prints_nothing_and_loads_neither_matplotlib_nor_sympy():
    code = "import sys, tinygrad_nn as tn; tn.draw(tn.Tensor(1.0, True) * 2).svg(); print(*sys.modules)"
    code += "; print('still open', file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr == "still open\n"
    assert not {"matplotlib", "sympy"} & set(done.stdout.split())


def test_the_picture_keeps_the_interface_of_a_digraph(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    picture = tn.draw(tracked(1.0) * 2 + 1)
    path = picture.render(
        "graph", directory=tmp_path / "new", cleanup=True, format="jpeg", quiet=True, engine="neato"
    )
    assert [file.name for file in (tmp_path / "new").iterdir()] == ["graph.jpeg"]
    assert Path(path).read_bytes().startswith(b"\xff\xd8")
    assert (
        picture.pipe("plain", engine="neato") != picture.pipe("plain", engine="dot") == picture.pipe("plain")
    )
    assert picture.pipe("svg", renderer="cairo", encoding="utf-8") != picture.pipe("svg", encoding="utf-8")

    outfile = tmp_path / "graph.svg"
    assert picture.render(outfile=outfile) == str(outfile)
    assert (tmp_path / "graph.gv").read_text("utf-8") == picture.source
    with pytest.raises(graphviz.FileExistsError):
        picture.render(outfile=outfile, raise_if_result_exists=True)
    with pytest.raises(ValueError, match="overwrite_source"):
        picture.render(outfile, outfile=outfile)
