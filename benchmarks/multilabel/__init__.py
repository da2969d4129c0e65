"""NMLD beside ridge regression and River, on public multi-label data."""
