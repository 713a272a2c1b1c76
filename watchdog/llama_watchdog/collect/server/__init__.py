"""Finding llama-server processes and watching them without disturbing them."""
