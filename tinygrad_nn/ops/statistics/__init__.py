"""Moments, order statistics, running sums, and functions of sampled signals."""
