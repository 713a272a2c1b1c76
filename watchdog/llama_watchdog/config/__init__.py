"""Settings, and the folders that they and the state live in."""
