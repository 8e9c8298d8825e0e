"""A Graphviz graph that renders itself, with no `dot` program, and the look that all drawings share."""

import contextlib
import functools
import html
import os
import re
import tempfile
import threading
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import graphviz

Destination = str | os.PathLike[str] | None
SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".jpg", ".jpeg")
FRAME = """<iframe srcdoc="{}" sandbox="allow-scripts" title="The computation, step by step"
style="width: 100%; height: 620px; border: 1px solid #d1d5db; border-radius: 8px"></iframe>"""

NEEDS_PYGRAPHVIZ = (
    "This picture needs pygraphviz. Run `pip install pygraphviz`. If it has no wheel for your computer, "
    "first install Graphviz and a C compiler. A path that ends in .html or .dot needs neither."
)

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # equally wide, so an SVG fits wherever it is shown
INK, GREY, LINE = "#1f2937", "#6b7280", "#9ca3af"
BLUE, GREEN, ORANGE, RED, VIOLET = "#2563a8", "#2f8461", "#c2570c", "#c81e1e", "#7c5cbf"
PALE_GREY = "#f3f4f6"

_graphviz_lock = threading.Lock()  # the C library keeps its state in globals


@functools.cache
def _load_pygraphviz() -> ModuleType:
    """Also starts the Fontconfig in its wheels, and hides its warnings about newer systems' settings.

    It writes from C, so only the file descriptor can catch that. Any other output is passed on.
    """
    try:
        import pygraphviz
    except ImportError as error:
        raise ImportError(NEEDS_PYGRAPHVIZ) from error

    with contextlib.suppress(OSError), tempfile.TemporaryFile() as caught, open(os.dup(2), "wb") as stderr:
        os.dup2(caught.fileno(), 2)
        try:
            pygraphviz.AGraph(string="graph {a}").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)
            caught.seek(0)
            stderr.writelines(line for line in caught if not line.startswith(b"Fontconfig warning"))
    return pygraphviz


class Picture(graphviz.Digraph):
    """A `graphviz.Digraph` that is laid out by the Graphviz library inside pygraphviz.

    >>> picture = tn.draw(tn.Tensor(2.0, requires_grad=True) ** 2)
    >>> picture.pipe("pdf")[:4]
    b'%PDF'
    """

    png_dpi = 144
    page = ""  # the page that steps through it, which a notebook then shows in its place

    # graphviz's `pipe` and `render` handle their arguments, and then call these three to run `dot`.
    def _pipe_lines(
        self, engine: str, format: str, _: object = None, *, renderer: str | None, **options: Any
    ) -> bytes:
        with _graphviz_lock:
            graph = _load_pygraphviz().AGraph(string=self.source)
            if format in ("png", "jpg", "jpeg"):
                graph.graph_attr["dpi"] = self.graph_attr.get("dpi", self.png_dpi)
            return graph.draw(
                format=":".join(filter(None, [format, renderer, options["formatter"]])), prog=engine
            )

    def _pipe_lines_string(self, *args: Any, encoding: str, **options: Any) -> str:
        return self._pipe_lines(*args, **options).decode(encoding)

    def _render(self, engine: str, format: str, source: str, *, outfile: Path | None, **options: Any) -> str:
        suffixes = filter(None, [options["formatter"], options["renderer"], format])
        path = outfile or Path(".".join([source, *suffixes]))
        if options["raise_if_result_exists"] and path.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(path)!r}")
        if path.resolve() == Path(source).resolve() and not options["overwrite_filepath"]:
            raise ValueError(f"{path} is the source file too. Pass overwrite_source=True to allow that.")
        path.write_bytes(self._pipe_lines(engine, format, **options))
        return str(path)

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> dict[str, Any]:
        if self.page:
            return {"text/html": FRAME.format(html.escape(self.page))}
        return super()._repr_mimebundle_(*args, **options)

    def svg(self) -> str:
        """An `<svg>` element, to put in a web page.

        >>> tn.draw(tn.Tensor(2.0, requires_grad=True) ** 2).svg()[:4]
        '<svg'
        """
        document = self.pipe("svg", encoding="utf-8")
        return document[document.index("<svg") :]

    def _repr_image_svg_xml(self) -> str:
        """For a notebook: it shrinks to fit the cell, though to no less than half, so that it can be read."""
        size = r'<svg width="\1pt" style="max-width: 100%; min-width: calc(\1pt / 2); height: auto"'
        return re.sub(r'^<svg width="([\d.]+)pt"', size, self.svg())

    def write(self, path: Destination) -> Self:
        """Writes it in the format that the suffix names, and returns it.

        >>> picture = tn.draw(tn.Tensor(2.0, requires_grad=True) ** 2).write("square.pdf")
        """
        if path is not None:
            suffix = Path(path).suffix.lower()
            if suffix not in SUFFIXES:
                raise ValueError(
                    f"The suffix of {str(path)!r} is not a known format. Use one of {', '.join(SUFFIXES)}."
                )
            Path(path).write_bytes(self.source.encode() if suffix == ".dot" else self.pipe(suffix[1:]))
        return self


def escape(text: object) -> str:
    """Returns text as it must be written in an HTML-like label, where Graphviz also expands \\N."""
    printable = re.sub(r"[^\n\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]", "\ufffd", str(text))
    return html.escape(printable).replace("\\", "\\\\").replace("]", "&#93;").replace("\n", "<br/>")


def styled(text: object, colour: str = INK, size: float = 11, bold: bool = False) -> str:
    """Returns the markup that shows any text as typed."""
    body = escape(text) if str(text).strip("\n") else " "
    return f'<font color="{colour}" point-size="{size}">{f"<b>{body}</b>" if bold else body}</font>'


def table(rows: list[list[str]], padding: int = 1, align: str = "center", **attributes: Any) -> str:
    """Returns the markup for a table whose cells hold markup."""
    cell = f'<td align="{align}" cellpadding="{padding}">'
    body = "".join(f"<tr>{''.join(f'{cell}{text}</td>' for text in row)}</tr>" for row in rows)
    written = "".join(f' {k}="{v}"' for k, v in ({"border": 0, "cellspacing": 0} | attributes).items())
    return f"<table{written}>{body}</table>"


def note(text: str, colour: str = GREY) -> str:
    """Returns the markup for small text, such as a shape or an entry of the legend."""
    return styled(text, colour, 10)


def stacked(*rows: str, **attributes: Any) -> str:
    """Returns a complete HTML-like label, with one row of markup above another."""
    return f"<{table([[row] for row in rows], **attributes)}>"
