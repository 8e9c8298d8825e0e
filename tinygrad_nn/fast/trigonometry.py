"""Fast forms of the inverse trigonometric and the hyperbolic functions."""

from ..ops.functions.trigonometry import arccos, arcsin, arcsinh, arctan, arctanh, cosh, sinh
from .fusion import fuse

fuse(arcsin, arccos, arctan, sinh, cosh, arcsinh, arctanh)
