"""Ollama: it starts a runner for each model, and copies the runners' output into its own log."""
