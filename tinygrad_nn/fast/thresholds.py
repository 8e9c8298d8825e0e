"""The sizes at which one way to compute becomes quicker than another."""

REUSE = 2048  # entries of a gradient, above which the backward pass tries to reuse its buffer
RUN = 256  # terms that may be added one at a time in float32
