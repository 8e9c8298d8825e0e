from .frontend.interpreter import TracingInterpreter as Tracer  # noqa: F401
