"""For each kind of label: how it is taught to its learner, and what is then watched."""
