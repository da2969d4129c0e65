"""Several classes and several labellers: unflip beside its peers."""
