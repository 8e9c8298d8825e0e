"""The sizes at which one way to compute becomes quicker than another."""

# Fusion
MANY = 3 << 17  # bytes, from which a kernel saves more than the 50 µs that calling it costs

# Memory
REUSE = 2048  # entries of a gradient, above which the backward pass tries to reuse its buffer
FEW = 4096  # entries, up to which the time to start a NumPy call matters more than its loop
TABLE = 8  # entries that a table of flat positions may have for each entry that is looked up in it

# Reductions
RUN = 256  # terms that may be added one at a time in float32
SHORT_ROW = 128  # entries in a row, up to which `einsum` adds it up as accurately as `sum`

# Matrix products
SMALL_PRODUCT = 1 << 14  # entries in both factors, below which `dot` is quicker than `@`
LARGE_BATCH = 1024  # rows
SMALL_LAYER = 1 << 14  # weights
ONE_THREAD = 1 << 18  # multiplications, up to which OpenBLAS does not start its own threads
SMALL_SYSTEM = 64  # rows of a triangular matrix, up to which NumPy's general solver is as quick

# Neural networks
WINDOW_ENTRIES = 3 << 13  # of the images and the result, from which convolution and pooling are compiled
COLUMN_ENTRIES = 1 << 18  # of the windows that a convolution copies at one time
GPU_COLUMN_ENTRIES = 1 << 26  # the same on a GPU, where each call costs more than a cache miss
MANY_STEPS, MANY_OUTPUTS = 8, 256  # with fewer of either, a recurrent layer's step is not compiled
FEW_CLASSES = 32  # up to which cross-entropy stores the scores class by class
