"""Rows of bytes kept by id within a byte cap, for the join and the review."""
