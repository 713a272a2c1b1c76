"""Outside programs and data. A test that lacks one is skipped, or fails where REQUIRE_ALL_TESTS is set."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TEST_TOOLS", Path.home() / ".cache" / "llama-watchdog-tools"))


def missing(reason):
    if os.environ.get("REQUIRE_ALL_TESTS"):
        pytest.fail(f"required here, but {reason}", pytrace=False)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def tool(package, name):
    path = TOOLS / package / "bin" / name
    return path if path.exists() else missing(f"{package} is not installed; run `make tools`")


def llama_server(build):
    return tool(f"llama-{build}", "llama-server")


def shared(relative):
    """Captures that are other people's data, and so live beside the checkout."""
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else missing(f"../shared/{relative} is absent")
