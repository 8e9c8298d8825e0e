"""Finds what the user's code in other threads can reach."""

import sys
import threading
from types import CellType

from .frames import frames_from, locals_of
from .origins import is_local
from .places import Place
from .walk import Walk

WAITING = {"Thread.join", "Future.result"}  # a thread in one of these is waiting for a worker to end


class OtherThreads(Walk):
    """It is false if no other thread is running the user's local code."""

    follows_file = staticmethod(is_local)

    def __init__(self) -> None:
        super().__init__()
        for thread, innermost in sys._current_frames().items():
            frames = list(frames_from(innermost))
            if thread != threading.get_ident() and WAITING.isdisjoint(f.f_code.co_qualname for f in frames):
                for frame in (frame for frame in frames if is_local(frame.f_code.co_filename)):
                    self.follow_mentions(frame.f_code, frame.f_globals)
                    if frame.f_locals is not frame.f_globals:
                        self.reach(list(locals_of(frame).values()), "")
        self.explore()

    def __bool__(self) -> bool:
        return bool(self.seen)

    def can_read(self, place: Place, name: str) -> bool:
        if isinstance(place.holder, CellType):  # a frame does not show its cells, but only their names
            return name in self.global_names
        return (id(place.holder), place.key) in self.visited
