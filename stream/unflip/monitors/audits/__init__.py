"""Estimates that rest on verified labels, and on no model of the noise."""
