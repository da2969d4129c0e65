"""The learner for several classes and several labellers."""
