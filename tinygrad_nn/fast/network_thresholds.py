"""The sizes at which the ops of neural networks change from one way to compute to another."""

COLUMN_ENTRIES = 1 << 20  # of the windows that a convolution copies at one time
GPU_COLUMN_ENTRIES = 1 << 26  # the same on a GPU, where each call costs more than a cache miss
FEW_POOLED = 1 << 15  # pixels times places in the window, up to which max pooling copies its windows
MANY_STEPS, MANY_OUTPUTS = 8, 256  # with fewer of either, a recurrent layer's step is not compiled
DOT_TERMS = 4096  # in one dot product by BLAS, which adds in sequence and so loses digits in float32
FEW_CLASSES = 32  # up to which cross-entropy stores the scores class by class
