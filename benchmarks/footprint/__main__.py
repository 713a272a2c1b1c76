"""Usage: python -m benchmarks.footprint [peers|server|status|scale|burst|months]... [--seconds 120]

Exits with 1 if a goal is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.footprint import burst, months, peers, scale, server, status

PARTS = {"peers": peers, "server": server, "status": status, "scale": scale, "burst": burst, "months": months}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seconds", type=float, default=120, help="of each phase that is timed")
    options = parser.parse_args()
    for name in set(options.parts) - PARTS.keys():
        parser.error(f"unknown part '{name}'")
    missed = False
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for text, is_met in PARTS[name].measure(Path(folder), options.seconds):
                print(f"{ {True: 'met', False: 'MISSED', None: ''}[is_met]:<8}{text}", flush=True)
                missed = missed or is_met is False
    return missed


if __name__ == "__main__":
    sys.exit(main())
