"""Makes each request once, out of log records, slot samples and exchanges. Nothing here reads a clock or a file."""
