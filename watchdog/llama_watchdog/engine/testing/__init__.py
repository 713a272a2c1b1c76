"""The tests that stand beside rule files."""
