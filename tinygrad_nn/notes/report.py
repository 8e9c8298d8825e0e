"""The report: one page that holds its own styles, formulas and pictures, and needs no network."""

import base64
import inspect
import textwrap
from types import FunctionType, ModuleType

import jinja2
import latex2mathml.converter
import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from tinygrad_nn import __version__, pretrain
from tinygrad_nn.notes import ex4, measures, plain
from tinygrad_nn.notes.dataset import Dataset
from tinygrad_nn.notes.lab import Outcome

SIGNATURE = '<meta name="generator" content="tinygrad-nn notes">'
FORMATTER = HtmlFormatter(style="friendly", nobackground=True, cssclass="code")


def render(outcomes: list[Outcome], summary: str, dataset: Dataset, seed: int) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tinygrad_nn.notes", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(typeset=_typeset, highlight=_highlight, source=_source, svg_url=_svg_url)
    return environment.get_template("report.html").render(
        signature=SIGNATURE,
        code_styles=FORMATTER.get_style_defs(".code"),
        version=__version__,
        shared=[plain, ex4, measures, pretrain],
        outcomes=outcomes,
        summary=summary,
        dataset=dataset,
        seed=seed,
    )


def _typeset(latex: str) -> Markup:
    return Markup(latex2mathml.converter.convert(latex, display="block"))


def _highlight(code: str) -> Markup:
    return Markup(pygments.highlight(code, PythonLexer(), FORMATTER))


def _source(function_or_module: FunctionType | ModuleType) -> str:
    return textwrap.dedent(inspect.getsource(function_or_module))


def _svg_url(svg: str) -> str:
    # As an <img>, a picture can neither run a script nor clash with another's ids.
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
