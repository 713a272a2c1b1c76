"""The vocabulary that every other package shares: units, signals and samples."""
