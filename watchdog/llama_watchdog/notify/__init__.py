"""Wording messages and delivering them."""
