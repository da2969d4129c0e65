"""Multi-label learning under dirty noise (NMLD, IJCAI 2024), in full and in mini-batches.

Rows are instances throughout, so every matrix is the transpose of the paper's.
"""
