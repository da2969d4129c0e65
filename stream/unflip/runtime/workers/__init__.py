"""One job spread over Dask workers."""
