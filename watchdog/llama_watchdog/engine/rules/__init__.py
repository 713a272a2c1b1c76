"""Rule files, from their keys to rules that are ready to run."""
