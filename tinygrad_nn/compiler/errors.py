"""The exceptions that end a compilation or a compiled call."""

from contextvars import Context

import numpy as np

from ..capture import user_line
from ..capture.source import as_in_traceback
from ..ir import Line


class JitError(RuntimeError):
    """A compiled function could not give what the plain call would. Tensors and optimisers are unchanged.

    >>> tn.jit(lambda x: x if x > 0 else -x)(tn.Tensor(1.0))
    Traceback (most recent call last):
    tinygrad_nn.compiler.errors.JitError: A branch depends on a tensor's value, ...
    """


class JitWarning(UserWarning):
    """A compiled function runs as the plain function, or prints only while it is recorded.

    >>> import time, warnings
    >>> with warnings.catch_warnings(action="error"):
    ...     tn.jit(lambda x: x * time.time())(np.ones(2))
    Traceback (most recent call last):
    tinygrad_nn.compiler.errors.JitWarning: <lambda> is not compiled here, and runs as plain Python. ...
    """


class RunsPlain(Exception):
    """The call is valid, but only the plain function can make it. The message says why, and what to do."""

    def __init__(self, reason: str = "", line: Line | None = None) -> None:
        super().__init__(reason)
        self.line = line or user_line()


class Misfit(Exception):
    """An input has another shape, dtype or device than the program was compiled for."""


def at_users_line(message: str) -> JitError:
    """The error, with the line of user code that is running."""
    return JitError(message + as_in_traceback(user_line()))


# NumPy keeps the state of `np.errstate` in a context variable, which is far quicker to read than `np.geterr`.
(probe := Context()).run(np.seterr, "ignore")
(ERRSTATE,) = probe


def ignores_errors() -> bool:
    """Whether NumPy would at most warn of a NaN or an inf."""
    return ERRSTATE.get(None) is None or {*np.geterr().values()} <= {"ignore", "warn"}
