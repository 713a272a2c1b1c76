"""A rule's fix, worded for one server."""
