"""A command line as the owner types it, and where it is written down."""

import shlex
import subprocess
import sys
from collections.abc import Sequence

from llama_watchdog.model.observation import Home
from llama_watchdog.model.wording import printable


def shell_line(argv: Sequence[str]) -> str:
    return printable(subprocess.list2cmdline(argv) if sys.platform == "win32" else shlex.join(argv))


def how_to_edit(home: Home) -> str:
    if home.kind == "container":
        return (
            f"Create container {home.name} anew with that line, less its first word, "
            "after the image's name in `docker run`, or as `command:` in a Compose file."
        )
    systemctl, unit = "systemctl --user" if home.kind == "user unit" else "sudo systemctl", shlex.quote(home.name)
    return f"That line is its unit's ExecStart=: {systemctl} edit --full {unit} && {systemctl} restart {unit}"
