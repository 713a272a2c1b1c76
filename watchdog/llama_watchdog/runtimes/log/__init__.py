"""From the bytes of a llama.cpp log to signals: lines, their wrappers, the pattern table, and what joins them."""
