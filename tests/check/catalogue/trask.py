"""A three-layer net as the blog posts write it, with a flag for the derivative."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(syn0="n h", syn1="h g", syn2="g 1", X="m n", y=st.array("m 1", 0, 1))


def nonlin(x, deriv=False):
    if deriv:
        return x * (1 - x)
    return 1 / (1 + np.exp(-x))


def cost(syn0, syn1, syn2, X, y):
    l1 = nonlin(np.dot(X, syn0))
    l2 = nonlin(np.dot(l1, syn1))
    l3 = nonlin(np.dot(l2, syn2))
    return np.mean(np.square(y - l3))


def by_hand(syn0, syn1, syn2, X, y):
    l1 = nonlin(np.dot(X, syn0))
    l2 = nonlin(np.dot(l1, syn1))
    l3 = nonlin(np.dot(l2, syn2))
    l3_error = 2 * (l3 - y) / len(X)
    l3_delta = l3_error * nonlin(l3, deriv=True)
    l2_error = l3_delta.dot(syn2.T)
    l2_delta = l2_error * nonlin(l2, deriv=True)
    l1_error = l2_delta.dot(syn1.T)
    l1_delta = l1_error * nonlin(l1, deriv=True)
    return X.T.dot(l1_delta), l1.T.dot(l2_delta), l2.T.dot(l3_delta)
