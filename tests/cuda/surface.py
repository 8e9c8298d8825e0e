"""Where CuPy 14 offers less than NumPy. test_stand_in.py holds these tables to the real CuPy."""

# ruff: noqa: SIM905 (a list of quoted words would take a line for each)

MISSING = """
    busday_count busday_offset datetime_as_string is_busday isnat
    block bmat einsum_path geomspace histogram_bin_edges insert matvec nanpercentile nanquantile polyder
    polydiv polyint spacing unstack vecdot vecmat linalg.diagonal linalg.matrix_norm linalg.multi_dot
    linalg.outer linalg.svdvals linalg.trace linalg.vecdot linalg.vector_norm
""".split()

# Of the ufuncs in `scipy.special` that have an op.
MISSING_SPECIAL = "iv ive jv kn kv yv".split()

MISSING_KEYWORDS = {
    **dict.fromkeys("arange array asarray empty eye full linspace ones zeros".split(), ("device",)),
    **dict.fromkeys("full_like ones_like zeros_like".split(), ("device",)),
    **dict.fromkeys("sum prod max min amax amin nansum nanprod nanmax nanmin".split(), ("initial", "where")),
    **dict.fromkeys("all any mean nanmean".split(), ("where",)),
    **dict.fromkeys("var std nanvar nanstd".split(), ("where", "mean", "correction")),
    **dict.fromkeys("sort argsort".split(), ("order", "stable")),
    **dict.fromkeys("partition argpartition".split(), ("kind", "order")),
    **dict.fromkeys("quantile percentile".split(), ("weights",)),
    "clip": ("min", "max"),
    "count_nonzero": ("keepdims",),
    "einsum": ("out", "order", "casting"),
    "isin": ("kind",),
    "lexsort": ("axis",),
    "take": ("mode",),
    "unique": ("sorted",),
    "linalg.cholesky": ("upper",),
    "linalg.matrix_rank": ("hermitian", "rtol"),
    "linalg.pinv": ("hermitian", "rtol"),
    "linalg.svd": ("hermitian",),
}

COMPARISONS = "greater greater_equal less less_equal equal not_equal".split()

UFUNC_KEYWORDS = {
    "__call__": {"out", "dtype", "casting"},
    "outer": {"out", "dtype", "casting"},
    "reduce": {"axis", "dtype", "out", "keepdims"},
    "accumulate": {"axis", "dtype", "out"},
    "reduceat": {"axis", "dtype", "out"},
    "at": set(),
}

# Every ufunc has `__call__` and `outer`.
UFUNCS_WITH = {
    "reduce": {"add", "multiply"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
    "at": {"add", "maximum", "minimum"},
}

# An array's methods, with their keywords.
METHODS = {
    **dict.fromkeys("all any max min".split(), "axis out keepdims"),
    **dict.fromkeys("argmax argmin sum mean prod".split(), "axis dtype out keepdims"),
    **dict.fromkeys("cumsum cumprod".split(), "axis dtype out"),
    **dict.fromkeys("std var".split(), "axis dtype out ddof keepdims"),
    **dict.fromkeys("copy flatten ravel".split(), "order"),
    **dict.fromkeys("sort argsort".split(), "axis kind"),
    **dict.fromkeys("conj nonzero swapaxes transpose fill".split(), ""),
    "astype": "dtype order copy",
    "clip": "min max out",
    "diagonal": "offset axis1 axis2",
    "dot": "out",
    "repeat": "repeats axis",
    "reshape": "order copy",
    "round": "decimals out",
    "squeeze": "axis",
    "take": "indices axis out",
    "trace": "offset axis1 axis2 dtype out",
    "view": "dtype",
}
