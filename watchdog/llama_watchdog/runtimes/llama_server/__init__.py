"""llama.cpp's llama-server, started by its owner or by its own router mode."""
