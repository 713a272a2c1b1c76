import io

import pytest
from rich.console import Console

from llama_watchdog.cli.views.page import Page


@pytest.mark.parametrize(
    ("is_terminal", "text", "lines"),
    [
        (True, "Run this during a long reply.", ["  ? rule  Run this during a", "          long reply."]),
        (False, "Run this during a long reply.", ["  ? rule  Run this during a long reply."]),
        (True, "", ["  ? rule"]),
    ],
)
def test_a_labelled_text_wraps_under_its_own_start_but_not_when_piped(is_terminal, text, lines):
    output = io.StringIO()
    page = Page(Console(file=output, force_terminal=is_terminal, width=30, height=10, color_system=None))
    page.labelled([("? ", "yellow"), "rule  "], text, indent=2)
    assert output.getvalue().splitlines() == lines
