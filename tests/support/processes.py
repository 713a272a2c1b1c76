"""Starts programs for a test and ends them after it, in a PID namespace where discovery must see nothing else."""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil

from tests.support import needs
from tests.support.waiting import wait_for

# The other user keeps the right to open files, since the programs lie in this one's home.
_KEEPS_FILES = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]


def as_another_user():
    if os.geteuid():
        needs.missing("changing the user takes root")
    return [needs.program("setpriv"), "--reuid=4242", "--regid=4242", "--clear-groups", *_KEEPS_FILES]


def as_an_ordinary_user():
    """Without the right to look into other users' processes."""
    return [needs.program("setpriv"), "--bounding-set=-sys_ptrace,-sys_admin,-perfmon", "--inh-caps=-all"]


def held_at(call):
    """Each such system call, also a child's, waits for a second. The program keeps its pid."""
    tracing = ["--daemonize", "--follow-forks", "--seccomp-bpf", "--output=/dev/null", f"--trace={call}"]
    return [needs.program("strace"), *tracing, f"--inject={call}:delay_enter=1s"]


def keeping_its_last_lines():
    """llama-server exits without waiting for the thread that writes its log."""
    return held_at("exit_group")


class Program:
    def __init__(self, popen, process):
        self.popen = popen
        self.process = process  # in a namespace, the child of `popen`

    @property
    def inner_pid(self):
        """Its pid as its neighbours see it."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(next(line for line in status.splitlines() if line.startswith("NSpid")).split()[-1])

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.process.terminate()
        return self.popen.wait(timeout=30)

    def kill(self):
        with contextlib.suppress(psutil.Error):
            for process in [*self.process.children(recursive=True), self.process]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        self.popen.kill()
        self.popen.wait()


class Launcher:
    def __init__(self):
        self.is_isolated = False
        self._prefix = []
        self._programs = []

    def isolate(self, *more_namespaces):
        user = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
        command = [needs.program("unshare"), *user, "--pid", "--fork", "--kill-child", "--mount-proc", *more_namespaces]
        if subprocess.run([*command, "true"], capture_output=True).returncode:
            needs.missing("PID namespaces are not allowed")
        holder = self.start([*command, "sleep", "infinity"])
        init = wait_for(lambda: [child for child in holder.process.children() if child.name() == "sleep"])[0]
        user = ["--user", "--preserve-credentials"] if user else []
        self._prefix = [needs.program("nsenter"), f"--target={init.pid}", *user, "--pid", "--mount", *more_namespaces]
        self.is_isolated = True

    def command(self, argv, cwd="/"):
        return [*self._prefix, *([f"--wd={cwd}"] if self._prefix else []), *map(str, argv)]

    def start(self, argv, cwd="/", **options):
        popen = subprocess.Popen(self.command(argv, cwd), cwd=cwd, **{"stdin": subprocess.DEVNULL} | options)
        process = psutil.Process(popen.pid)
        if self._prefix:
            process = wait_for(process.children, "the program to start")[0]
        self._programs.append(Program(popen, process))
        return self._programs[-1]

    def close(self):
        for program in reversed(self._programs):
            program.kill()
