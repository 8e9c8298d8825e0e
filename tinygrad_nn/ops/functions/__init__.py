"""More functions of each entry: elementary, trigonometric, and SciPy's special functions."""
