from ..capture.imports import Imports  # noqa: F401
