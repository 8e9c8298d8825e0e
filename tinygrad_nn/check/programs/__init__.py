"""Checks a program as its author left it, by turning it into the cost and the gradients that `verify` takes.

| file | job |
| --- | --- |
| program | runs the file, and stops at each training loop and at each call of a SciPy optimiser |
| state | the arrays and numbers that a loop can change, and a way to put them back |
| step | runs one iteration of a loop again and again, and finds its parameters |
| losses | finds the program's loss, or infers one |
| readings | the step and a loss, as a cost and a derivation |
| updates | reads the gradients off the updates, or off the arrays behind Adam or clipping |
| courses | recognises the functions of well-known assignments, by the rows of assignments.toml |
| notebook | `%%check` |
| findings | the verdict on each thing that was checked, or the reason why there is none |
"""
