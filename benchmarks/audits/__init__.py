"""Estimates and learning with audits, on real label noise."""
