"""GPU readings, a file per vendor."""
