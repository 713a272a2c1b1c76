"""`watchdogctl`: commands/ parses and calls, and views/ prints."""
