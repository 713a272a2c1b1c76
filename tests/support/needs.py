"""Outside programs and data.

Only a test marked `live` may ask for a program. If the program is absent the test is skipped, or fails where
REQUIRE_ALL_TESTS is set.
"""

import os
import platform
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
TOOLS = Path(os.environ.get("TEST_TOOLS", Path.home() / ".cache" / "llama-watchdog-tools"))
KERNEL_TELLS_EXITS = tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (6, 15)

in_quick_test = False  # set by conftest.py before each test


def missing(reason):
    if os.environ.get("REQUIRE_ALL_TESTS"):
        pytest.fail(f"required here, but {reason}", pytrace=False)
    pytest.skip(reason)


def _refuse_in_quick_test(name):
    if in_quick_test:
        pytest.fail(f"this test needs {name}, and `make test` runs no outside program; add @pytest.mark.live")


def program(name):
    _refuse_in_quick_test(name)
    return shutil.which(name) or missing(f"{name} is not installed")


def tool(package, name):
    _refuse_in_quick_test(name)
    path = TOOLS / package / "bin" / name
    return path if path.exists() else missing(f"{package} is not installed; run `make tools`")


def llama_server(build):
    return tool(f"llama-{build}", "llama-server")


def shared(relative):
    """Captures that are other people's data, and so live beside the checkout. Only the whole folder may be absent."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    if not (SHARED / relative).exists():
        pytest.fail(f"../shared lacks {relative}", pytrace=False)
    return SHARED / relative
