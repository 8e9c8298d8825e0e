from .origins import is_local as is_users  # noqa: F401
