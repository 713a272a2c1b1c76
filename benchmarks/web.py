"""How long `watchdogctl web` takes to answer for each range, over HTTP, with two servers and two GPUs.

Usage: python -m benchmarks.web [--days 90] [--requests 90000]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.long_history import build

WATCHDOGCTL = Path(sys.executable).with_name("watchdogctl")
RANGES = ("15m", "1h", "6h", "24h", "7d", "30d", "90d")
REPEATS = 9


def measure(client: httpx.Client, span: str) -> str:
    """A row of the table. The server keeps no answer, so each is worked out anew."""
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        reply = client.get("/api/history", params={"range": span}).raise_for_status()
        times.append(1000 * (time.perf_counter() - began))
    size = reply.num_bytes_downloaded / 1000
    return f"| {span} | {statistics.median(times):.0f} ms | {max(times):.0f} ms | {size:.0f} kB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--requests", type=int, default=90_000)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), time.time(), arguments.days, arguments.requests)
        size = sum(path.stat().st_size for path in Path(folder).iterdir()) / 2**20
        print(f"{arguments.days} days, {arguments.requests:,} requests, {size:.0f} MiB\n")
        argv = [WATCHDOGCTL, "--state-dir", folder, "web", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                url = server.stdout.readline().split()[-1]
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                    print("| Range | Median | Slowest | Sent |\n|---|---|---|---|")
                    for span in RANGES:
                        print(measure(client, span), flush=True)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
