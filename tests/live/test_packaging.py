"""The project as users get it: installed outside the checkout, and completed in a shell."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.daemon import BIN
from tests.support.logs import request, start
from tests.support.waiting import wait_for


def run(*argv, status=0, **options):
    result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **{"cwd": "/"} | options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Each is made from the working tree, as it would be if committed now."""
    folder, git = tmp_path_factory.mktemp("sources"), needs.program("git")
    ignored = [line.strip("/") for line in (needs.ROOT / ".gitignore").read_text().split()]
    repository = shutil.copytree(needs.ROOT, folder / "repository", ignore=shutil.ignore_patterns(".git", *ignored))
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=Test"]):
        run(git, *arguments, cwd=repository)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.gz")), "git": f"git+file://{repository}"}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A virtual environment that borrows the dependencies and PyPI's `watchdog`, but not the editable install."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    # The .pth files of a folder that a .pth file names are not read.
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_it_installs_and_works_outside_the_checkout(sources, environment, kind, launcher, tmp_path):
    python, ctl = environment / "python", environment / "watchdogctl"
    options = ["--force-reinstall", "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    run(python, "-m", "pip", "install", *options, sources[kind])

    where = run(python, "-c", "import watchdog.observers, llama_watchdog; print(llama_watchdog.__file__)")
    assert Path(where).is_relative_to(environment.parent)
    report = json.loads(
        run(ctl, "analyze", "-", "--json", input=start() + request() + "Segmentation fault\n", status=1)
    )
    assert "server-crashed" in [finding["rule"] for finding in report["findings"]]
    assert f"ExecStart={environment}/llama-watchdog\n" in run(ctl, "service", "install", "--print")

    launcher.start([environment / "llama-watchdog"], env=os.environ | {"LLAMA_WATCHDOG_DISCOVER": "false"})
    wait_for(lambda: json.loads(subprocess.run([ctl, "status", "--json"], capture_output=True).stdout)["running"])


def complete(line):
    """What bash would offer for the last word."""
    script = """
        eval "$(watchdogctl completion bash)"
        COMP_WORDS=(watchdogctl "$@"); COMP_CWORD=$#
        $(complete -p watchdogctl | sed 's/.*-F \\([^ ]*\\).*/\\1/') watchdogctl; echo "${COMPREPLY[@]}"
    """
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    argv = [needs.program("bash"), "-c", script, "bash", *line.split(" ")]
    result = subprocess.run(argv, capture_output=True, text=True, env=environment)
    assert result.stderr == ""
    return result.stdout.split()


def test_bash_completes_commands_options_and_rules(tmp_path):
    (tmp_path / "mine.yaml").write_text("rules:\n  - {id: small-room, when: half written\n")
    (tmp_path / "good.yaml").write_text("rule_paths: [absent, mine.yaml]")
    (tmp_path / "bad.yaml").write_text("intervall: [")

    assert complete("ser") == ["service"]
    assert complete("service install --sy") == ["--system"]
    assert complete(f"--config {tmp_path}/good.yaml explain small-r") == ["small-room"]
    assert complete(f"--config {tmp_path}/bad.yaml explain small-b") == ["small-batch"]
