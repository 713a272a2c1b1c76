"""The life cycle of an alert, and who is told of it."""
