"""Losses, compiled update loops and the River estimators around them."""
