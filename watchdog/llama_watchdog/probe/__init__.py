"""The one active measurement: sends test prompts to a server, and names the kind of slowness."""
