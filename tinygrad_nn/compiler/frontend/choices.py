"""Decides which numbers and arrays are inputs of a program, and which are built into it."""

from collections.abc import Callable
from typing import Any

from ...engine import buffer_of, is_array
from ..backends import choose_backend
from ..errors import JitError
from ..plan import LARGE
from .equality import same
from .guards import Site
from .recording import Recording


class Choices:
    """What the recordings of one function have shown so far. Sites are known by their labels."""

    def __init__(self) -> None:
        self.seen: dict[str, Any] = {}  # the number that a site held, or a sketch of its array
        self.changing: set[str] = set()  # these become inputs
        self.fixed: set[str] = set()  # unless they are among these, which cannot

    def record(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Recording:
        """Records the call, and again with other choices if that may help. The last attempt may fail too."""
        backend = choose_backend([])
        tried: set[str] = set()
        fixed = set(self.fixed)

        def is_input(site: Site) -> bool:
            is_wanted = self.has_changed(site) or site.label in tried
            return site.must_vary or (is_wanted and site.label not in fixed)

        while True:
            recording = Recording(function, backend, is_input)
            recording.record(args, kwargs)
            error = recording.error
            sites = recording.guards.sites
            arrays = {site.label for site in sites if is_array(site.value) and not site.must_vary}
            # These inputs could be built into the program instead.
            optional = {
                x.value: x.site.label for x in recording.inputs if not (x.is_tensor or x.site.must_vary)
            }
            to_blame = {optional[value] for value in optional.keys() & recording.sources_of_refusal}
            needed = choose_backend([buffer_of(site.value) for site in sites])
            if error is None and needed is backend:
                self.changing |= tried
                self.fixed = fixed
                return recording
            if recording.is_final:
                return recording
            if needed is not backend:
                backend = needed
            elif to_blame:
                fixed |= to_blame
            elif isinstance(error, JitError) and arrays - tried - fixed - {*optional.values()}:
                tried |= arrays  # as X[rows] needs, since an array cannot be indexed with a tracer
            elif optional:
                fixed.update(optional.values())
            else:
                return recording

    def has_changed(self, site: Site) -> bool:
        """Whether it has held two values so far. A large array counts as one that has."""
        value = site.value
        is_large = is_array(value) and value.nbytes > LARGE
        sketch = hash(value.tobytes()) if is_array(value) and not is_large else value
        if is_large or not same(self.seen.setdefault(site.label, sketch), sketch):
            self.changing.add(site.label)
        return site.label in self.changing
