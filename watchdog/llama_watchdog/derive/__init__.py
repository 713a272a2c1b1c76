"""Signals that are derived from several sources."""
