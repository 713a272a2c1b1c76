"""Expressions: their grammar, checks and evaluation, and the texts that hold them."""
