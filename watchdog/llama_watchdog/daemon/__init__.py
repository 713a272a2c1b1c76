"""The `llama-watchdog` process."""
