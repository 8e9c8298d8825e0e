"""The exceptions that end a compilation or a compiled call."""

from ..capture import user_line
from ..capture.source import as_in_traceback


class JitError(RuntimeError):
    """A compiled function could not give what the plain call would. Tensors and optimisers are unchanged.

    >>> tn.jit(lambda x: x if x > 0 else -x)(tn.Tensor(1.0))
    Traceback (most recent call last):
    tinygrad_nn.compiler.errors.JitError: A branch depends on a tensor's value, ...
    """


class RunsPlain(Exception):
    """The call is valid, but only the plain function can make it. The message says why."""


class NeedsValues(BaseException):
    """Something reads the entries of an abstract value. No `except Exception` may catch it."""


class Misfit(Exception):
    """An input has another shape, dtype or device than the program was compiled for."""


def at_users_line(message: str) -> JitError:
    """The error, with the line of user code that is running."""
    return JitError(message + as_in_traceback(user_line()))
