"""Labels that arrive apart from their events."""
