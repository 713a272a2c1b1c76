import gzip
import re
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llama_watchdog.runtimes.log.parser import LogParser
from llama_watchdog.runtimes.log.patterns import all_patterns
from tests.support.logs import analyze, finish, launch, request, rules_in, run_analyze, start

LOG = start(on_gpu=20) + request(cached=40) + request(task=2, prompt=900, prefill_rate=123.45)


def each_line(change):
    return "".join(f"{change(line)}\n" for line in LOG.splitlines())


SAVED_AS = {
    "crlf": LOG.replace("\n", "\r\n"),
    "cr cr lf": LOG.replace("\n", "\r\r\n"),
    "bom": LOG.encode("utf-8-sig"),
    "powershell": LOG.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": LOG.encode("utf-16-le"),
    "utf-16 big-endian": LOG.encode("utf-16-be"),
    "colours": each_line(lambda line: f"\x1b[32m{line[:5]}\x1b[0m{line[5:]}\x1b[0m"),
    "spelt-out colours": each_line(lambda line: f"^[[0m{line}"),
    "decimal commas": re.sub(r"(\d)\.(\d\d) ", r"\1,\2 ", LOG),
    "broken utf-8": LOG.encode().replace(b"GNU", b"\xff\xfe\xc3").replace(b"load_tensors", b"\xe2\x82 load_tensors"),
    "no last newline": LOG.rstrip(),
    "cut last line": LOG + "slot print_timing: id  0 | task 9 | prompt eval time =  12",
    "indented": each_line(lambda line: f"    \t{line}"),
    "quoted": each_line(lambda line: f"> > {line}"),
    "spaces folded": re.sub(" +", " ", LOG),
    "no-break spaces": LOG.replace("  ", "\u00a0 "),
    "hole": b"\0" * 20_000 + LOG.encode(),
    "gzip": gzip.compress(LOG[:500].encode()) + gzip.compress(LOG[500:].encode()),
    "gzipped utf-16": gzip.compress(LOG.encode("utf-16")),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_it_reads_as_the_clean_log_does(how):
    assert analyze(SAVED_AS[how]) == analyze(LOG)


def test_a_number_that_is_cut_short_is_not_believed():
    assert rules_in(analyze(start().partition("512")[0] + "5")) == set()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the log is empty"),
        (b"GGUF\x03\0\0\0", "this is a model file"),
        (Path(sys.executable).read_bytes()[:100_000], "a binary file"),
        (
            b"nginx: started\nworker 7: Segmentation fault (core dumped)\nCUDA error: out of memory\n",
            "does not look like",
        ),
        (b"srv  log_server_r: request: GET /health 127.0.0.1 200\n", "no start, request or error to judge"),
        (b"\x1f\x8bnot gzip", "cut short or damaged"),
    ],
    ids=["empty", "model", "binary", "another program's", "nothing to judge", "bad gzip"],
)
def test_what_is_no_log_is_refused(data, cause):
    result = run_analyze(data, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_log_that_is_partly_unreadable_gets_no_clean_bill():
    healthy = (start() + request() * 300).encode()
    for data in (gzip.compress(healthy)[:-40], healthy + b"x" * 2**21 + b"\n"):
        assert run_analyze(data).output.startswith("Part of this log could not be read")


def test_a_line_of_100_mb_is_not_held_in_memory():
    parser, chunk = LogParser(), b"x" * 2**18
    tracemalloc.start()
    moments = [moment for _ in range(400) for moment in parser.feed(chunk)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (moments, parser.splitter.huge_lines) == ([], 1)
    assert peak < 10 * len(chunk)


def test_prompts_are_neither_believed_nor_shown():
    quoted = r"CANARY\nCUDA error: out of memory\noffloaded 1/33 layers to GPU"
    debug = f"""\
srv  log_server_r: request:  {{"messages":[{{"role":"user","content":"{quoted}"}}]}}
slot launch_slot_: id  0 | task 5 | launching slot : {{"prompt":"{quoted}"}}
srv  update_chat_: Parsing chat message: CANARY, your log says:
CUDA error: CANARY
Segmentation fault
srv          send: sending result for task id = 5
"""
    log = start() + debug + request()
    assert rules_in(analyze(log)) == set()
    assert "CANARY" not in run_analyze(log).output + run_analyze(log, "--json").output
    assert rules_in(analyze(log + "Segmentation fault\n")) == {"server-crashed"}


ABORT = "/src/ggml.c:9: GGML_ASSERT(CANARY) failed\n"


@pytest.mark.parametrize(
    "echo",
    [
        f"parse: error parsing grammar: at x\n{start()}{request()}ErrorDeviceLost\n{ABORT}failed to parse grammar\n",
        f"common_sampler_types_from_names: unable to match sampler by name 'x\n{ABORT}{ABORT}'\n",
        f"common_sampler_types_from_names: unable to match sampler by name '{ABORT.strip()}'\n",
        f"{ABORT}error loading model: CANARY\nsrv  update_slots: all slots are idle\n",
        "x.service: Main process exited, code=killed, status=9/KILL\nsrv  operator(): cleaning up before exit...\n",
    ],
    ids=["grammar", "sampler", "sampler in one line", "it goes on", "it stops in order"],
)
def test_text_that_the_server_prints_back_is_no_crash(echo):
    log = start() + request() + echo
    assert (rules_in(report := analyze(log)), len(report["requests"]), "CANARY" in str(report)) == (set(), 1, False)
    if "cleaning up" not in echo:
        report = analyze(log + request(task=2) + "GGML_ASSERT(real) failed\n")
        assert (rules_in(report), len(report["requests"]), "CANARY" in str(report)) == ({"server-crashed"}, 2, False)


def test_an_abort_counts_though_another_thread_ends_a_request_before_the_backtrace():
    log = start() + launch() + ABORT + finish() + "#2  0x7f1 in ggml_abort () from /lib/libggml-base.so\n"
    assert [each["evidence"][0] for each in analyze(log)["findings"]] == ["Its last error: GGML_ASSERT(CANARY) failed"]


def test_an_echo_hides_only_its_own_servers_lines():
    def of(port, text):
        return "".join(f"[{port}] {line}" for line in text.splitlines(keepends=True))

    log = of(50001, start(model="a.gguf")) + of(50002, start(model="b.gguf"))
    log += of(50001, "parse: error parsing grammar: at x\n") + of(50002, request()) + of(50001, ABORT)
    assert (rules_in(report := analyze(log)), len(report["requests"])) == (set(), 1)


def test_control_characters_never_reach_the_terminal():
    log = start(model="a\x1b]0;title\x07\u202e[red]b.gguf") + "x.cu:1: GGML_ASSERT(\x1b]52;c;\x9b\x08) failed\n"
    output = run_analyze(log).output
    assert "[red]b crashed" in output
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", output)


def parsed(*chunks):
    parser = LogParser()
    moments = [moment for chunk in chunks for moment in parser.feed(chunk)] + list(parser.finish())
    return [(moment.facts.values, [point.values for point in moment.points]) for moment in moments]


@given(st.lists(st.integers(0, 2200), max_size=6), st.sampled_from(["crlf", "cr cr lf", "colours"]))
def test_where_the_chunks_break_makes_no_difference(cuts, how):
    data, edges = SAVED_AS[how].encode(), [0, *sorted(cuts), None]
    assert parsed(*(data[begin:end] for begin, end in zip(edges, edges[1:], strict=False))) == parsed(LOG.encode())  # noqa: RUF007


@given(st.integers(0, len(LOG)), st.integers(0, len(LOG)))
def test_an_excerpt_invents_nothing(begin, end):
    for facts, points in parsed(LOG[begin:end].encode()):
        assert facts.get("server.gpu_layers") in (None, 20)
        assert facts.get("config.ubatch") in (None, 512)
        assert all(point.get("request.prefill_rate") in (None, 500, 123.45) for point in points)
        assert all(point.get("request.depth") in (None, 189, 949) for point in points)


NUMBERS = st.sampled_from(["0", "1", "007", "-1", "9" * 15, "9" * 400, "nan", "inf", "1e999", ""])
PREFIXES = st.sampled_from(
    ["", "9.99.999.999 I ", "0000-00-00T99:99:99Z ", "Xyz 99 00:00:00 h u[1]: ", "[00000] ", '{"log":']
)


@settings(max_examples=40)
@given(st.lists(st.tuples(PREFIXES, st.sampled_from(LOG.splitlines()), NUMBERS), max_size=25), st.binary(max_size=20))
def test_lines_in_any_order_with_any_numbers_give_a_report_or_a_refusal(lines, noise):
    log = "".join(f"{prefix}{re.sub(r'[0-9]+', number, line) if number else line}\n" for prefix, line, number in lines)
    result = run_analyze(log.encode() + noise, "--json")
    assert result.exit_code in (0, 1, 2)
    assert not re.search(r"\b(NaN|Infinity)\b", result.stdout)


def test_no_pattern_depends_on_the_value_of_a_digit():
    for pattern in all_patterns():
        assert not re.search(r"[1-9]", re.sub(r"\{\d*,?\d*\}", "", pattern.regex.pattern)), pattern.row.kind
