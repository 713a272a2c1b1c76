"""Stands in for launchctl, after its manual page, and starts the real program. It keeps the job's pid in $HOME/job."""

import contextlib
import os
import plistlib
import subprocess
import sys
from pathlib import Path

import psutil

JOB = Path.home() / "job"


def running():
    with contextlib.suppress(OSError, psutil.Error):
        process = psutil.Process(int(JOB.read_text()))
        # A process shows as a zombie while its other threads still hold its files.
        return process if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1 else None


def main(verb, target, file=None):
    if verb == "print" and target.count("/") == 1:
        return 112 if os.environ.get("NO_DESKTOP") else 0
    if verb == "bootstrap":
        if running():
            return "Bootstrap failed: 5: Input/output error"
        agent = plistlib.loads(Path(file).read_bytes())
        with Path(agent["StandardErrorPath"]).open("a") as log:
            env = {"HOME": str(Path.home())} | agent["EnvironmentVariables"]
            job = subprocess.Popen(agent["ProgramArguments"], env=env, cwd="/", stdout=subprocess.DEVNULL, stderr=log)
        JOB.write_text(str(job.pid))
    elif verb != "enable":
        if not (job := running()):
            return 113
        job.terminate() if verb == "bootout" else print(f"{target} = {{\n\tstate = running\n\tpid = {job.pid}\n}}")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
