"""Usage: python -m benchmarks.plain MODEL.gguf TEXT_FILE [BUILD...]

What the daemon keeps of a server with no flags, against the server's own timings and the client's stopwatch.
The chats quote TEXT_FILE. One in two is streamed, and in one of three the cache is lost.
"""

import contextlib
import json
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx

from tests.support.daemon import Daemon
from tests.support.llama import LlamaServer
from tests.support.processes import Launcher

CHATS, TURNS = 6, 3


def ask(client, messages, is_streamed, tokens):
    """The true figures of one request, and the reply."""
    request = {"messages": messages, "max_tokens": tokens, "seed": 1, "stream": is_streamed, "ignore_eos": True}
    began, first, reply = time.monotonic(), None, ""
    with client.stream(
        "POST", "/v1/chat/completions", json=request | {"stream_options": {"include_usage": True}}
    ) as answer:
        events = [(time.monotonic(), line.removeprefix("data: ")) for line in answer.iter_lines() if "{" in line]
    duration, usage, timings = time.monotonic() - began, {}, {}
    for when, line in events:
        event = json.loads(line)
        usage, timings = event.get("usage") or usage, event.get("timings") or timings
        for choice in event["choices"]:
            text = (choice.get("delta") or choice.get("message") or {}).get("content") or ""
            first, reply = first or (text and when), reply + text
    truth = {
        "duration": duration,
        "first_token_time": first - began if is_streamed else timings["prompt_ms"] / 1000,
        "generated_tokens": timings["predicted_n"],
        "decode_rate": timings["predicted_per_second"],
        "depth": usage["total_tokens"],
        "prefill_rate": timings["prompt_per_second"] if timings["prompt_n"] >= 256 else None,
        "read_most": timings["prompt_n"] > 0.6 * usage["prompt_tokens"],
    }
    return truth, reply


def chat(client, text, number):
    chance = random.Random(number)
    is_streamed, loses_cache, messages = number % 2 == 0, number % 3 == 2, []
    for turn in range(TURNS):
        start = chance.randrange(len(text) - 5000)
        messages.append({"role": "user", "content": text[start : start + (200 if turn else 2000 + 500 * number)]})
        header = [{"role": "system", "content": f"Call {chance.random()}"}] * loses_cache
        truth, reply = ask(client, header + messages, is_streamed, chance.randint(40, 120))
        messages.append({"role": "assistant", "content": reply})
        was_lost = truth.pop("read_most") and turn > 0
        yield truth | {"is_streamed": is_streamed, "lost": was_lost}
        time.sleep(chance.uniform(0, 2))


def measure(build, model, text):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Launcher()) as launcher:
        launcher.isolate()
        daemon = Daemon(launcher, Path(folder) / "daemon", interval="2s")
        server = LlamaServer(launcher, model=model, build=build)
        daemon.wait_server(state="idle")
        with httpx.Client(base_url=server.url, timeout=300, trust_env=False) as client:
            truths = [truth for number in range(CHATS) for truth in chat(client, text, number)]
        daemon.wait_server(state="idle")
        daemon.wait_ticks(1)
        daemon.stop()
        kept = [json.loads(signals) for (signals,) in daemon.query("SELECT signals FROM requests ORDER BY id")]
    return truths, kept


def report(build, truths, kept):
    print(f"Build {build}: {len(kept)} of {len(truths)} requests kept")
    errors, lost = defaultdict(list), defaultdict(int)
    for truth, seen in zip(truths, kept, strict=True):
        kind, was_lost = "streamed" if truth.pop("is_streamed") else "whole", truth.pop("lost")
        lost[was_lost, seen.get("request.repeated_tokens", 0) > 256] += 1
        for key, value in truth.items():
            if value:
                errors[kind, key].append(seen.get(f"request.{key}") and abs(seen[f"request.{key}"] / value - 1))
    for (kind, key), all_errors in sorted(errors.items()):
        known = [error for error in all_errors if error is not None]
        spread = f"median error {statistics.median(known):.1%}, worst {max(known):.1%}" if known else ""
        print(f"  {kind:<9}{key:<17}{len(known)} of {len(all_errors)}  {spread}")
    print(f"  lost caches: {lost[True, True]} found, {lost[True, False]} missed, {lost[False, True]} false", flush=True)


def main():
    if len(sys.argv) < 3:
        return __doc__
    model, text = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).read_text()
    for build in map(int, sys.argv[3:] or (9222, 7700, 5649)):
        report(build, *measure(build, model, text))
    return 0


if __name__ == "__main__":
    sys.exit(main())
