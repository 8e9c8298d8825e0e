"""A plan as loops over strided memory, put in order for the cache and the cores. It needs no compiler.

| file | job |
| --- | --- |
| statements, instructions | the loop language, and the op that each instruction computes |
| builder | adds statements |
| lower, indexing, products, images | each primitive op as loops |
| tiling, stages | which loops run together, tile by tile, on every core |
| fusion | which loops become one kernel |
| memory | where each buffer lives |
| listing | all of that as text |

The passes run in that order. The CPU and CUDA back ends share them, except that a GPU needs no tiles.
"""
