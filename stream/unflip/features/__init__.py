"""From records to numeric batches: fields, hashing, scaling and kernel features."""
