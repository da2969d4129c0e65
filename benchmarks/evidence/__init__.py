"""Whether the figures that unflip shows are true, for every kind of label."""
