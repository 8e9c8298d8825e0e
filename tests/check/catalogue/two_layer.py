"""CS231n's TwoLayerNet, with inverted dropout from a given mask."""

import numpy as np

from tinygrad_nn.check import strategies as st

shapes = {"W1": "D H", "b1": "H", "W2": "H C", "b2": "C"}
inputs = st.inputs(params=shapes, X="N D", y=st.labels("N", "C"), U=st.array("N H", 0, 1), reg=st.positive())


def cost(params, X, y, U, reg):
    W1, b1, W2, b2 = params["W1"], params["b1"], params["W2"], params["b2"]
    N, keep = X.shape[0], 0.8
    pre = X.dot(W1) + b1
    mask = keep > U
    hidden = np.maximum(0, pre) * mask / keep
    scores = hidden.dot(W2) + b2
    shifted = scores - np.max(scores, axis=1, keepdims=True)
    log_probs = shifted - np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))
    loss = -np.mean(log_probs[np.arange(N), y]) + 0.5 * reg * (np.sum(W1 * W1) + np.sum(W2 * W2))

    grads = {}
    dscores = np.exp(log_probs)
    dscores[np.arange(N), y] -= 1
    dscores /= N
    grads["W2"] = hidden.T.dot(dscores) + reg * W2
    grads["b2"] = np.sum(dscores, axis=0)
    dhidden = dscores.dot(W2.T)
    dhidden = dhidden * mask / keep
    dhidden[pre <= 0] = 0
    grads["W1"] = X.T.dot(dhidden) + reg * W1
    grads["b1"] = np.sum(dhidden, axis=0)
    return loss, grads
