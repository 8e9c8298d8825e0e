"""Rearranging, joining, selecting, writing and multiplying arrays: NumPy's less common functions."""
