"""The lessons. `COURSES` in `notes/lesson.py` lists them in order.

A lesson is a module with a docstring (its title, then its idea), `FORMULAS` in LaTeX, the `DERIVATIONS` to
verify, and `run(lab)`.
"""
