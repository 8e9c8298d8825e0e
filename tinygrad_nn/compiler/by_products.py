from .residuals import with_recorded_residuals as recalling  # noqa: F401 (ADAPTER)
