"""Records a user's function as a Program. Only this package touches frames, globals, bytecode or source."""

from .recorder import Recorder, locals_of, user_frames

__all__ = ["Recorder", "locals_of", "user_frames"]
