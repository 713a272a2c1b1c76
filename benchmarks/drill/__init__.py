"""The fault drill: the installed daemon, as shipped, beside a real llama-server that is made to go wrong."""
