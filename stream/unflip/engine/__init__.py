"""The loop from source to sink, with its label join, checkpoints and Dask runner."""
