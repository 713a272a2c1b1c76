"""Sets the daemon up as a systemd unit."""
