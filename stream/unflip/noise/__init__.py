"""Flip rates: the value types, their estimation, and injection for experiments."""
