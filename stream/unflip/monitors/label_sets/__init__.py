"""The figures of label sets."""
