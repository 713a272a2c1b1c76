import re
import shutil
import subprocess

import pytest

from tests.support import needs

pytestmark = pytest.mark.live

PACKAGING = needs.ROOT / "packaging"
UNIT = "llama-watchdog-web.service"


def run(program, *arguments, **options):
    return subprocess.run([needs.program(program), *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    "command",
    [
        "check config prometheus.yml",
        "check rules --lint-fatal llama-watchdog.rules.yml",
        "test rules llama-watchdog.rules.test.yml",
    ],
)
def test_promtool_passes_the_shipped_files(command, tmp_path):
    shutil.copytree(PACKAGING / "prometheus", tmp_path, dirs_exist_ok=True)
    (tmp_path / "llama-watchdog.token").write_text("token\n")
    result = run("promtool", *command.split(), cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("kind", ["user", "system"])
def test_the_units_are_valid(kind, tmp_path):
    text = (PACKAGING / "systemd" / kind / UNIT).read_text()
    (tmp_path / UNIT).write_text(re.sub(r"ExecStart=\S+", "ExecStart=/bin/true", text))
    result = run("systemd-analyze", "verify", "--recursive-errors=no", tmp_path / UNIT)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_system_units_exposure_is_at_most_2():
    unit = PACKAGING / "systemd" / "system" / UNIT
    assert run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit).returncode == 0
