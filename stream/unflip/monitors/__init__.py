"""Quality, regret, drift and suspect labels, from predictions made before each label."""
