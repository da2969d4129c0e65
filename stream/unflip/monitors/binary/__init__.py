"""The figures of a binary label."""
