"""Where observations come from: the machine, a log, the history, a recording, or the probe."""
