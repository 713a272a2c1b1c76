"""What is known about llama.cpp itself. Nothing here does I/O."""
