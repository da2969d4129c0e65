"""Linear models, with their losses and compiled update loops."""
