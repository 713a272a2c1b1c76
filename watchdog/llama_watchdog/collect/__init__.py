"""All reading of the outside world."""
