"""The compiler's front end. It turns one call into a plan, and writes the Python around the compiled plan.

| in the order of a first call | job |
| --- | --- |
| guards, arguments | what the call depends on: tests that must still hold, and places that hold its inputs |
| safe_list | the functions and classes that are known to be safe to replay |
| equality | the comparisons that guards make |
| choices | which numbers and arrays become inputs |
| recording | runs the call on tracers, undoes it, and makes the plan |
| tracers, numbers | the Tensors that stand for arrays and Python numbers |
| interpreter | records each op, decomposes those with no native form, and refuses what cannot be repeated |
| abstract_values | keeps only the shapes of large values, to save memory |
| inputs, signature | what the call took, changed and returned |
| replay | the Python that checks the guards, runs the program and returns its results |
"""
