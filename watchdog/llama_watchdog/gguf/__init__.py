"""GGUF headers, and what a model weighs and remembers for each token."""
