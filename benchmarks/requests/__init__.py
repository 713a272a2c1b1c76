"""Holds the requests that a recording yields against what real servers told their clients."""
