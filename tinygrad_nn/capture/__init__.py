"""Runs and inspects the user's code. Only this package touches frames, globals, bytecode or source.

| exported here | job |
| --- | --- |
| origins | whose code a file holds: the one definition of "user code" |
| frames | the user's running lines and variables |
| source | the text and the syntax tree of the user's code |
| recorder | the interpreter that writes each op into a Program |

| imported by name, when needed | job |
| --- | --- |
| walk | finds all that a function can reach by name |
| places | replaces globals and other variables for the length of a block |
| tracing_numpy | the NumPy that a recorded function sees, whose new arrays are Tensors |
| names | records a call, and names its values after the user's variables |
| instructions, reads | follows a call as it runs, and finds what it really reads |
| threads | finds what other threads can reach |
| generators | saves and restores the states of random generators |
| imports | runs a user's file, with helper modules of its own |
| scripts, taps, isolation | runs a whole program so that it reports its values, and changes no file |
| editing | runs a function, or the body of a loop, with edits to its source |
"""

# `name as name` tells type checkers that the name is exported.
# ruff: noqa: I001
from .frames import error_lines as error_lines, user_line as user_line, user_locals as user_locals
from .origins import Origin as Origin, is_local as is_local, is_users as is_users, origin_of as origin_of
from .recorder import Recorder as Recorder
from .source import definition_of as definition_of, text_of as text_of
