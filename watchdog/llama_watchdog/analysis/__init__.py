"""Judging a saved log with the same engine and rules as the daemon."""
