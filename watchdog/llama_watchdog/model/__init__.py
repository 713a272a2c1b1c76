"""The vocabulary that every other package shares: units, signals, observations and reports."""
