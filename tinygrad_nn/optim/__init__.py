"""Optimisers: by minibatch steps, with PyTorch's names, or over the whole data set with `minimize`."""

from . import lr_scheduler
from .adaptive import Adadelta, Adagrad
from .full_batch import minimize
from .optimizer import Optimizer
from .rules import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler", "minimize"]
