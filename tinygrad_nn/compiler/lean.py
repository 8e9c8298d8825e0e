from .frontend.abstract_values import abstract as hollow  # noqa: F401
