"""Accuracy of the binary learners, beside their peers and the paper."""
