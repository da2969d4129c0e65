"""P(vote | true class, labeller) for any number of classes, given or estimated online."""
