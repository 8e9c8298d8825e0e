"""Rewrites the tables at the end of api.md from the op registry: python -m docs.op_table"""

import inspect
import sys
from collections import defaultdict
from pathlib import Path

from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.ops import FUNCTIONS, load_all

PAGE = Path(__file__).with_name("api.md")
MARKER = "<!-- What follows is written by `python -m docs.op_table`. -->\n"


def summary(documented):
    paragraph = (inspect.getdoc(documented) or "").partition("\n\n")[0]
    return " ".join(paragraph.split()).replace("|", r"\|")


def saved(op):
    """The arrays that a call holds on to until the backward pass."""
    if not any(op.rules.values()):
        return "no gradient"
    needs = {need for rule in op.rules.values() if rule for need in rule.saves}
    return ", ".join(name for name in (*op.rules, "out", *op.residuals) if name in needs) or "nothing"


def link(module):
    path = module.replace(".", "/") + ".py"
    return f"Source: [{path.partition('/')[2]}](../{path})."


def tables():
    load_all()
    names = defaultdict(list)
    for name, function in FUNCTIONS.items():
        if function.__doc__:  # the ufuncs' methods have none, and the page lists them
            names[function].append(name)
    families = defaultdict(list)
    for function in dict.fromkeys([*names, *[op.function for op in REGISTRY.values()]]):
        label = ", ".join(f"`{name}`" for name in names[function]) or f"*{function.__name__}*"
        saves = saved(function.op) if hasattr(function, "op") else ""
        families[function.__module__].append(f"| {label} | {summary(function)} | {saves} |\n")
    return "".join(
        f"\n### {module.rpartition('.')[2]}\n\n{summary(sys.modules[module])} {link(module)}\n\n"
        "| name | value | saves |\n| --- | --- | --- |\n"
        + "".join(sorted(rows, key=lambda row: (row[2] == "*", row)))
        for module, rows in sorted(families.items())
        if module.startswith("tinygrad_nn.ops.")
    )


def current_page():
    return PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + tables()


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
