"""Speed and memory of `watchdogctl analyze` on long logs of real lines.

Usage: python -m benchmarks.analyze FOLDER [MEGABYTES...], where FOLDER holds saved logs named *.log.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WATCHDOGCTL = Path(sys.executable).with_name("watchdogctl")


def workloads(folder: Path) -> dict[str, bytes]:
    lines = [line for path in sorted(folder.rglob("*.log")) for line in path.read_bytes().splitlines(keepends=True)]
    if not lines:
        sys.exit(f"no *.log files under {folder}")
    starts_again = (b"load", b"build", b"init", b"system", b"device", b"verbosity", b"] ", b"{")
    serving = [line for line in lines if re.search(rb"slot |srv | time =", line)]
    serving = [line for line in serving if not any(word in line for word in (*starts_again, b"exit", b"listening"))]
    return {
        "all lines: a start every few kB": b"".join(lines),
        "one server's requests": b"".join(serving),
        "the same without timings": b"".join(line for line in serving if b"eval time" not in line),
    }


def measure(path: Path) -> tuple[float, float, int]:
    """Seconds, peak MiB, and the requests reported."""
    began = time.perf_counter()
    process = subprocess.Popen([WATCHDOGCTL, "analyze", "--json", path], stdout=subprocess.PIPE)
    assert process.stdout
    requests = sum(line.startswith(b'    {"server"') for line in process.stdout)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit("analyze failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024, requests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("megabytes", type=int, nargs="*", default=[100, 1000])
    arguments = parser.parse_args()

    print("| Log | Size | MB/s | Peak memory | Requests |\n|---|---|---|---|---|")
    for name, text in workloads(arguments.folder).items():
        for megabytes in arguments.megabytes:
            with tempfile.NamedTemporaryFile() as file:
                while file.tell() < megabytes * 1e6:
                    file.write(text)
                file.flush()
                seconds, memory, requests = measure(Path(file.name))
                speed = file.tell() / 1e6 / seconds
            print(f"| {name} | {megabytes:,} MB | {speed:.1f} | {memory:.0f} MiB | {requests:,} |", flush=True)


if __name__ == "__main__":
    main()
