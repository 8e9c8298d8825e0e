"""The ways in which compiling, or a compiled call, can fall through."""

import linecache

from ..capture import user_frames
from .code import is_users


class JitError(RuntimeError):
    """A compiled function could not give what the plain call would. Tensors and optimisers are unchanged.

    >>> tn.jit(lambda x: x if x > 0 else -x)(tn.Tensor(1.0))
    Traceback (most recent call last):
    tinygrad_nn.compiler.errors.JitError: A branch depends on a tensor's value, ...
    """


class RunsPlain(Exception):
    """The call is sound, but only the plain function can make it. The message says why."""


class NeedsValues(BaseException):
    """Something looks at a value that this recording has left blank. No `except Exception` may catch it."""


class Misfit(Exception):
    """An input has another shape, dtype or device than the program was compiled for."""


def at_users_line(message: str) -> JitError:
    frame = next((frame for frame in user_frames() if is_users(frame.f_code.co_filename)), None)
    if frame is None:
        return JitError(message)
    file, number = frame.f_code.co_filename, frame.f_lineno
    return JitError(
        f'{message}\n  File "{file}", line {number}\n    {linecache.getline(file, number).strip()}'
    )
