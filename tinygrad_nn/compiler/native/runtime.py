from ..cpu.runtime import one_blas_thread as one_blas_thread  # ADAPTER
