"""The user that the system unit runs as."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_watchdog.service.errors import ServiceError


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: Path

    @classmethod
    def named(cls, name: str) -> "Account":
        import pwd  # imported here because Windows lacks the module, yet loads this file for --help

        try:
            entry = pwd.getpwnam(name)
        except (KeyError, ValueError):
            raise ServiceError(f"There is no user '{name}'. Name the one that runs llama-server.") from None
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid, Path(entry.pw_dir))

    def try_running(self, argv: Sequence[str | Path], complaint: str) -> None:
        """Raises ServiceError unless the command succeeds as this user, in a unit's bare environment."""
        try:
            result = subprocess.run(
                argv,
                user=self.uid,
                group=self.gid,
                extra_groups=os.getgrouplist(self.name, self.gid),
                env={"HOME": str(self.home), "PATH": os.defpath},
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise ServiceError(complaint, str(error.strerror)) from None
        if result.returncode:
            raise ServiceError(complaint, *result.stderr.splitlines()[-20:])


def make_folder(folder: Path, owner: Account | None = None) -> None:
    """Makes a missing folder, whatever the umask: private to `owner` if given, or else readable by all."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o700 if owner else 0o755)
        if owner:
            os.chown(folder, owner.uid, owner.gid)
