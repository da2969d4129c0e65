"""Regret against the best fixed linear model."""
