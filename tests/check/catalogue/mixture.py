"""The likelihood of a mixture of Gaussians in one dimension."""

import numpy as np

from tinygrad_nn.check import strategies as st

inputs = st.inputs(mu="k", log_sd=st.array("k", -0.3, 0.5), logit="k", x="m")


def cost(mu, log_sd, logit, x):
    pi = np.exp(logit) / np.sum(np.exp(logit))
    sd = np.exp(log_sd)
    u = (x[:, None] - mu) / sd
    joint = pi * np.exp(-0.5 * u**2) / (sd * np.sqrt(2 * np.pi))
    nll = -np.sum(np.log(joint.sum(axis=1)))

    resp = joint / joint.sum(axis=1, keepdims=True)
    g_mu = -np.sum(resp * u / sd, axis=0)
    g_sd = np.sum(resp * (1 - u**2), axis=0)
    g_logit = np.sum(pi - resp, axis=0)
    return nll, {"mu": g_mu, "log_sd": g_sd, "logit": g_logit}
