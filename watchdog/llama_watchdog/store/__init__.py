"""What the daemon keeps on disk, for itself and for its readers."""
