"""The less common ops. This file is imported when one of them is first used."""

# ruff: noqa: F401, F403
from . import linalg
from .arrays.arranging import *
from .arrays.contractions import *
from .arrays.diagonals import *
from .arrays.joining import *
from .arrays.other_products import *
from .arrays.padding import *
from .arrays.selecting import *
from .arrays.writing import *
from .functions.bessel import *
from .functions.elementary import *
from .functions.gamma import *
from .functions.special import *
from .functions.trigonometry import *
from .networks import activations, attention, cells, conv, losses, normalization, pooling, recurrent
from .statistics.moments import *
from .statistics.scans import *
from .statistics.signals import *
from .statistics.sorting import *
