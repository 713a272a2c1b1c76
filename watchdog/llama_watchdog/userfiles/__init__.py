"""Reading the YAML that people write, and telling them what is wrong with it."""
