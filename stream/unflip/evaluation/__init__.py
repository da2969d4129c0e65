"""How good the predictions are, how wrong the labels are, and when either changes.

It sees predictions, labels and a model of the noise, and never a learner.
"""
