"""`tn.scan` under `jit`: the whole loop becomes one op, whose body is compiled once.

| file | job |
| --- | --- |
| recording | records a step, and decides whether every other step would do the same |
| loop | the op, with its derivative and its batching rule. Both of those are scans too |
| running | compiles a step, and runs it again and again |
"""
