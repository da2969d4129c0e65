"""Models from elsewhere. They are watched, and only the noise is fitted.

A source (`fields`, `river`) gives what the model says, and a watcher for each kind of label
(`binary`, `classes`, `tags`) stands in for the learner.
"""
