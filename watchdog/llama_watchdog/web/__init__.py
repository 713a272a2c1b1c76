"""`watchdogctl web`: the read-only page, and /metrics."""
