"""The rule language and the life cycle of alerts."""
