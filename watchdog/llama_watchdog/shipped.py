"""Finds the data folders that ship with the package."""

from pathlib import Path


def shipped_folder(name: str) -> Path:
    """`rules`, `etc` or `packaging`: inside the package when installed, else at the root of the checkout."""
    package = Path(__file__).resolve().parent
    installed = package / name
    return installed if installed.is_dir() else package.parents[1] / name
