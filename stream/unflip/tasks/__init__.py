"""For each kind of label: its target, its learner and its monitors, put together."""
