"""What the daemon takes of the machine and of the server that it watches."""
