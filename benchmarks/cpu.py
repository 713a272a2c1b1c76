"""Usage: python -m benchmarks.cpu [MODEL.gguf]...

The speed that is expected of the CPU, against a real server's, for random-weight models of several sizes and any given.
"""

import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

import psutil

from llama_watchdog.collect.memory_speed import measure_memory
from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.derive.devices import devices_of
from llama_watchdog.derive.expected import expected_signals
from tests.support.llama import LlamaServer
from tests.support.model import write_model
from tests.support.processes import Launcher

SIZES = [(4, 256, "Q8_0"), (8, 1024, "Q8_0"), (16, 1536, "Q8_0"), (24, 2048, "Q8_0"), (8, 1024, "Q4_0")]
TOKENS = 48


def measured(model, threads):
    with contextlib.closing(Launcher()) as launcher:
        server = LlamaServer(launcher, "-t", threads, "-c", 1024, model=model)
        rates = [server.complete(tokens=TOKENS, ignore_eos=True)["predicted_per_second"] for _ in range(4)]
    return statistics.median(rates[1:])


def compare(model, cores):
    shape = read_model(model)
    for threads in sorted({1, cores}):
        server = shape.signals() | {"config.threads": threads}
        devices = devices_of([], measure_memory(cores), server, {})
        expected = expected_signals(shape, server, devices, TOKENS / 2)["server.expected_decode_rate"]
        rate = measured(model, threads)
        figures = f"{threads:>9}{expected:>10.1f}{rate:>10.1f}{rate / expected:>8.2f}"
        print(f"{model.stem:<20}{shape.size / 1e6:>8,.0f}{figures}")


def main():
    cores = psutil.cpu_count(logical=False)
    print(f"{'Model':<20}{'MB':>8}{'Threads':>9}{'Expected':>10}{'Measured':>10}{'Ratio':>8}")
    for model in sys.argv[1:]:
        compare(Path(model), cores)
    for layers, width, quant in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            compare(write_model(Path(folder) / f"{layers}x{width}-{quant}.gguf", layers, width, quant), cores)


if __name__ == "__main__":
    main()
