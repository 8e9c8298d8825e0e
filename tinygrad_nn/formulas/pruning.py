"""Takes the library's paths for large arrays out of copied code. Generated source lets NumPy do it all."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from ..fast import kernels
from ..ops import blocks, slabs


def never(*args: Any, **kwargs: Any) -> None:
    """Stands for a faster way, which is not taken."""


def one_by_one(work: Callable[[int], Any], turns: range) -> None:
    for turn in turns:
        work(turn)


FASTER_WAYS = (
    kernels.compiler_for, kernels.by_tiles, kernels.whole, kernels.prepared,
    blocks.thin_product, blocks.is_large, slabs.is_bulky,
)  # fmt: skip
STAND_INS: dict[int, Any] = dict.fromkeys(map(id, FASTER_WAYS), never) | {id(blocks.share_out): one_by_one}


class Pruner(ast.NodeTransformer):
    """Drops each `if` whose outcome is settled by a faster way's not being taken."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope = scope

    def outcome(self, test: ast.expr) -> bool | None:
        match test:
            case ast.Call(func=ast.Name(name)) if STAND_INS.get(id(self.scope.get(name))) is never:
                return False
            case ast.NamedExpr(value=value):
                return self.outcome(value)
            case ast.UnaryOp(ast.Not(), operand) if (inner := self.outcome(operand)) is not None:
                return not inner
            case ast.BoolOp(op, values) if (decisive := isinstance(op, ast.Or)) in map(self.outcome, values):
                return decisive
        return None

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        outcome = self.outcome(node.test)
        return node if outcome is None else node.body if outcome else node.orelse

    def generic_visit(self, node: Any) -> Any:
        super().generic_visit(node)
        if isinstance(getattr(node, "body", None), list):
            returns = (i for i, line in enumerate(node.body, 1) if isinstance(line, ast.Return))
            node.body = node.body[: next(returns, None)] or [ast.Pass()]
        return node
