"""Checkpoints, and the folder that a run keeps them in."""
