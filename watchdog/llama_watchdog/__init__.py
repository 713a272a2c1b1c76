"""llama-watchdog. Every module is internal: the commands and their JSON are the interface."""
