"""unflip beside its peers, on data made on the spot: `python -m benchmarks.speed`."""
