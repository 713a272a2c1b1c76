"""One module for each command. A command parses its arguments, calls the pipeline or the store, and prints."""
