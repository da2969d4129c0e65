"""The two kinds of learning that a job can do: binary and multi-label."""
