"""Rows of bytes kept by id within a byte cap. Nothing here knows what a row holds."""
