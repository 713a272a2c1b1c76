"""`watchdogctl`, a file per command."""
