"""Finding a lesson by its name."""

import ast
import difflib
import importlib
from importlib import resources
from types import ModuleType

from tinygrad_nn.notes.errors import NotesError

PACKAGE = "tinygrad_nn.notes.lessons"
COURSES = {
    "Machine Learning (Coursera)": [
        "gates",
        "output-delta",
        "backprop",
        "regularisation",
        "gradient-check",
        "symmetry",
        "descent",
        "digits",
    ],
    "UFLDL (Stanford)": ["sparse-autoencoder", "softmax", "self-taught", "depth", "stacked-autoencoder"],
}


class Lesson:
    """A module of `lessons/`. Its docstring holds the title and then the idea."""

    def __init__(self, name: str, course: str) -> None:
        self.name = name
        self.course = course
        self._stem = name.replace("-", "_")
        # It is read from the file, since importing a lesson loads Matplotlib and Hypothesis.
        source = resources.files(PACKAGE) / f"{self._stem}.py"
        docstring = ast.get_docstring(ast.parse(source.read_bytes())) or name
        title, *self.idea = docstring.split("\n\n")
        self.title = title.removesuffix(".")

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"{PACKAGE}.{self._stem}")


LESSONS = {name: Lesson(name, course) for course, names in COURSES.items() for name in names}


def choose(names: list[str]) -> list[Lesson]:
    """The named lessons, each once and in the courses' order; all of them if none is named."""
    for name in names:
        if name not in LESSONS:
            closest = difflib.get_close_matches(name.lower(), LESSONS, n=1)
            hint = f" Did you mean {closest[0]!r}?" if closest else ""
            raise NotesError(f"There is no lesson {name!r}.{hint} The lessons are: {', '.join(LESSONS)}.")
    return [lesson for name, lesson in LESSONS.items() if name in names or not names]
