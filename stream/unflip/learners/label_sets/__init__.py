"""The default learner for label sets: NMLD, a model for each tag and neighbours, stacked."""
