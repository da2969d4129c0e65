"""A running job: sources, sinks, checkpoints, snapshots and Dask."""
