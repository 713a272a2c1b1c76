"""The daemon's engine and rules over a saved log, a checkup or the history, and figures made from the history."""
