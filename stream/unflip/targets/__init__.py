"""Kinds of label: from the user's words to numbers, and back."""
