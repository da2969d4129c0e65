"""The nearest earlier events: where an event lies, the search, and the expert that uses it."""
