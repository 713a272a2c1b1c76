"""Finding logs and reading them, saved or as they grow."""
