"""The sizes at which one way to compute becomes quicker than another."""

# Fusion
MANY = 3 << 17  # bytes, from which a kernel saves more than the 50 µs that calling it costs
BLOCK = 1 << 19  # bytes that NumPy works on at a time if there is no kernel, so that they stay in cache

# Memory
REUSE = 2048  # entries of a gradient, above which the backward pass tries to reuse its buffer
FEW = 4096  # entries, up to which the time to start a NumPy call matters more than its loop

# Reductions
RUN = 256  # terms that may be added one at a time in float32
BLAS_ROW = 128  # entries in a row, up to which BLAS adds it up as accurately as NumPy
BLAS_ROWS = range(4, (1 << 17) + 1)  # the numbers of such rows for which BLAS is quicker
SHORT_ROW = 32  # entries in a row, up to which NumPy spends more on starting the row than on running it

# Matrix products
SMALL_PRODUCT = 1 << 14  # entries in both factors, below which `dot` is quicker than `@`
LARGE_BATCH = 1024  # rows
SMALL_LAYER = 1 << 14  # weights
ONE_THREAD = 1 << 18  # multiplications, up to which OpenBLAS does not start its own threads
