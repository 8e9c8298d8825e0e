from .frontend.side_effects import SideEffects as Outside  # noqa: F401
