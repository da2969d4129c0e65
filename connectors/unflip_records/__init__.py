"""Blocks of records as arrays: what the connectors produce and unflip's features consume."""
