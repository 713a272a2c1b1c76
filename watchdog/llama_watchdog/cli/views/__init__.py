"""What the commands print for a person. A view judges nothing."""
