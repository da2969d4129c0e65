"""The parts of a packed event, by their place in the row. Checkpoints hold these numbers."""

# The columns of `Labels`, in its order.
SEEN, AUDITED, TRUE, CORRECTED = LABEL_PARTS = range(4)
# Of the seen label, where equal labels can be packed differently. For votes, the low half covers
# the labellers alone.
DIGEST = 4
NUMBER, ID, TIME, WEIGHT, PLACE = range(5, 10)
CONTEXT, DENSE, SPARSE = range(10, 13)  # last, so that a record that is only a label can drop them
