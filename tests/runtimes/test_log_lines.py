"""Lines of llama.cpp and llama-swap whose meaning depends on what stands around them, and the newest wordings."""

import json
import re

import pytest

from llama_watchdog.runtimes.log.matcher import Matcher
from tests.support import needs
from tests.support.logs import analyze, finish, launch, request, rules_in, run_analyze, start, timings

SLOTS = "srv    load_model: initializing slots, n_slots = 1\n"
SLEEPS = "srv  handle_sleep: server is entering sleeping state\n"
WAKES = "srv  handle_sleep: server is exiting sleeping state\n"


def wake(on_gpu):
    load = start(on_gpu).partition("x86_64\n")[2].replace("main: model loaded\n", SLOTS)
    return SLEEPS + WAKES + load


def layers(log):
    return [each["gpu_layers"] for each in analyze(log)["starts"]]


def test_a_wake_places_the_model_anew():
    report = analyze(start() + request() + wake(28) + request(task=2))
    (run,) = report["starts"]
    assert (run["gpu_layers"], run["fit"]["kv"], run["requests"]) == (28, 2**30, 2)
    assert rules_in(report) == {"partial-offload"}


def test_a_bad_wake_is_found_though_the_next_one_is_good():
    assert rules_in(analyze(start() + wake(28) + wake(33))) == {"partial-offload"}


@pytest.mark.parametrize("sleep", [SLEEPS, SLEEPS + WAKES, wake(33)], ids=["asleep", "no load shown", "awake"])
def test_a_restart_after_a_sleep_is_a_new_start(sleep):
    assert layers(start() + sleep + start(on_gpu=20))[-2:] == [33, 20]


@pytest.mark.parametrize("before", [start(), ""], ids=["with the child's lines", "the proxy's alone"])
def test_llama_swap_says_that_a_child_died(before):
    (finding,) = analyze(before + "[WARN] <m> upstream process exited unexpectedly\n")["findings"]
    assert (finding["rule"], finding["title"]) == ("server-crashed", "m crashed")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("zeros", [600, 20_002, 600_000])
def test_a_hole_of_zeros_after_the_first_line(encoding, zeros):
    first, rest = "Error: address already in use\n", start(on_gpu=20)
    data, cut = (first + rest).encode(encoding), len(first.encode(encoding))
    assert layers(data[:cut] + bytes(zeros) + data[cut:]) == [20]


def test_llama_cli_is_timed_by_its_own_line_and_not_by_its_drafts_totals():
    totals = "".join(f"llama_perf_context_print: {line}\n" for line in timings(decode_rate=400).splitlines())
    banner = "build      : b8800-0a1b2c3d4\nmodel      : heron.gguf\n> Hello\n"
    report = analyze(banner + totals + "[ Prompt: 380.0 t/s | Generation: 48.0 t/s ]\n")

    figures = [(each["prefill_rate"], each["decode_rate"], each["generated_tokens"]) for each in report["requests"]]
    assert (figures, report["requests"][0]["estimated"]) == ([(380, 48, 50)], ["prompt_tokens", "generated_tokens"])
    assert [(each["name"], each["build"]) for each in report["starts"]] == [("heron", "b8800-0a1b2c3d4")]


def test_a_verbose_llama_cli_counts_a_reply_once():
    assert len(analyze(start() + request() + "[ Prompt: 500.0 t/s | Generation: 25.0 t/s ]\n")["requests"]) == 1


def of_task(*lines):
    return "".join(f"slot update_slots: id  0 | task 1 | {line}\n" for line in lines)


def progress(*steps):
    return of_task(*(f"prompt processing, n_tokens = {n}, progress = {share}, t = 3.40 s" for n, share in steps))


def positioned(cached):
    new = "new prompt, n_ctx_slot = 131072, n_keep = 0, task.n_tokens = 80000"
    return of_task(new, f"n_tokens = {cached}, memory_seq_rm [{cached}, end)")


@pytest.mark.parametrize(
    ("similarity", "lines", "is_a_miss"),
    [
        (0.8, progress((2048, 0.03), (4096, 0.05)), True),
        (0.8, positioned(0), True),
        (0.8, progress((2048, 0.83), (4096, 0.85)), False),
        (0.8, positioned(64000), False),
        (0.15, progress((2048, 0.03), (4096, 0.05)), False),
    ],
    ids=["from the top", "older build", "reused", "reused on an older build", "only a system prompt"],
)
def test_a_prompt_that_has_not_finished(similarity, lines, is_a_miss):
    chosen = f"slot get_availabl: id  0 | task -1 | selected slot by LCP similarity, sim_best = {similarity}\n"
    assert rules_in(analyze(start() + chosen + launch() + lines)) == ({"prompt-cache-miss"} if is_a_miss else set())


@pytest.mark.parametrize(("generated", "rate"), [(1, None), (2, 1e6)])
def test_a_reply_of_one_token_has_no_rate(generated, rate):
    (reply,) = analyze(start() + launch() + finish(generated=generated, decode_rate=1e6))["requests"]
    assert (reply["generated_tokens"], reply["decode_rate"], reply["prefill_rate"]) == (generated, rate, 500)


@pytest.mark.parametrize(("splits", "rules"), [(2, set()), (66, {"cpu-fallback"})])
def test_attention_on_the_cpu_in_the_newest_wording(splits, rules):
    newest = f"""\
print_info: n_expert = 0
llama_context: flash_attn            = auto
llama_kv_cache: size = 1024.00 MiB (8192 cells, 32 layers, 1/1 seqs), K (q8_0): 600.00 MiB, V (q4_0): 424.00 MiB
resolve_fused_ops: Flash Attention enabled
sched_reserve: graph: nodes = 1030, splits = {splits}, input objects = 4, input tensors = 9
"""
    assert rules_in(analyze(start().replace("llama_context: graph splits = 2\n", newest))) == rules


def test_a_cache_that_is_converted_for_lack_of_a_kernel():
    warning = "W no FlashAttention vector kernel compiled for K/V types q8_0-q4_0, converting K and V to f16 instead\n"
    (finding,) = analyze("srv load_model: loading model 'm.gguf'\nmain: model loaded\n" + warning)["findings"]
    assert (finding["rule"], finding["evidence"][0]) == ("kv-cache-type", "K is q8_0 and V is q4_0.")


def test_other_new_wordings():
    (run,) = analyze("""\
ggml_metal_device_init: GPU name:   MTL0 (Apple M4 Max)
cmn          init: llama threadpool init, n_threads = 6
print_info: n_layer               = 40
print_info: n_layer_all           = 41
llama_init_from_model: quantized V cache requires flash_attn to be enabled
main: exiting due to model loading error
""")["starts"]
    assert (run["gpus"], run["config"]["threads"], run["model"]["layers"]) == (["Apple M4 Max"], 6, 42)
    assert run["failure"] == "quantized V cache requires flash_attn"


OF_CONSEQUENCE = re.compile(
    r"^\S+ [WE] |eval time|stop processing|processing task|buffer size|splits|Flash Attention|flash_attn|n_threads"
    r"|n_layer|n_ctx\w* += |n_u?batch += |model loaded|listening|loading model '|exiting sleeping|exited with"
    r"|verbosity|build \d|file (size|type)|progress|t/s|selected slot"
)
SAY_NOTHING_MORE = re.compile(
    r"security:|Invalid API Key"  # not about speed
    r"|failed to find a memory slot|cancel task|start_loop"  # a line beside each is read
    r"|output buffer size|over K/V rows|n_ctx_orig_yarn"
)


def test_no_line_of_consequence_in_the_newest_capture_goes_unread():
    logs = sorted(needs.shared("data/llama-server/f5e6915").glob("*.log"))
    unread = []
    for log in logs:
        lines = log.read_text().splitlines()
        read = {line.number for line in Matcher().match([line.encode() for line in lines])}
        unread += [line for number, line in enumerate(lines, 1) if number not in read and OF_CONSEQUENCE.search(line)]

    assert len(logs) >= 7
    assert [line for line in unread if not SAY_NOTHING_MORE.search(line)] == []


@pytest.mark.parametrize(
    ("line", "is_a_crash"),
    [
        (r"D:\src\ggml\src\ggml-cuda\fattn.cu:538: fatal error", True),
        ("mmq.cuh:12: fatal error", True),
        ("/src/ggml/src/ggml-vulkan/ggml-vulkan.cpp:5000: Requested preallocation size is too large", True),
        ("/src/ggml/src/ggml-cuda/fattn.cu:538:10: warning: unused variable", False),
        ("#2 0x00007f in ggml_abort () at /src/ggml/src/ggml.c:228", False),
    ],
)
def test_an_abort_in_any_of_ggmls_files(line, is_a_crash):
    assert rules_in(analyze(f"{start()}{line}\n")) == ({"server-crashed"} if is_a_crash else set())


@pytest.mark.parametrize(
    ("complaint", "rule"),
    [
        ("tensor 'blk.0.ffn_up.weight' has invalid ggml type 39 (NONE)", "start-failed"),
        (
            "tensor 'blk.0.ffn_up.weight' of type 36 (TYPE_IQ4_NL_4_4 REMOVED, use IQ4_NL) has 64 elements",
            "start-failed",
        ),
        ("failed to read tensor name for tensor 7", "model-file-damaged"),
    ],
)
def test_a_type_that_the_build_does_not_know_is_no_damage(complaint, rule):
    log = f"srv    load_model: loading model '/m.gguf'\ngguf_init_from_file_impl: {complaint}\n"
    log += "gguf_init_from_file_impl: failed to read tensor info\nmain: exiting due to model loading error\n"
    assert rules_in(analyze(log)) == {rule}


@pytest.mark.parametrize(("layer", "tensor", "is_partial"), [("CPU", "CUDA0", True), ("CUDA0", "CPU", False)])
def test_a_warning_can_show_a_layer_on_the_cpu_where_the_log_hides_offload(layer, tensor, is_partial):
    warning = f"layer 0 is assigned to device {layer} but the Flash Attention tensor is assigned to device {tensor}"
    log = f"srv    load_model: loading model '/m.gguf'\nsched_reserve: {warning}\n{SLOTS}main: model loaded\n"
    assert ("partial-offload" in rules_in(analyze(log))) == is_partial


def swapped(task, how):
    chosen = "slot get_availabl: id  0 | task -1 | selected slot by LRU, t_last = -1\n"
    timings = finish(task=task, prompt=400, cached=2000, prefill_rate=400)
    if how == "timed by the server":
        return f"{chosen}srv  get_availabl: prompt cache update took 30000.00 ms\n{launch(task=task)}{timings}"
    return f"{task}.00.000.000 I {chosen}{task}.30.000.000 I {launch(task=task)}{timings}"


@pytest.mark.parametrize("how", ["timed by the server", "by the timestamps"])
def test_the_wait_for_the_prompt_cache_is_part_of_a_request(how):
    report = analyze(start() + swapped(1, how) + swapped(2, how))
    assert [(each["first_token_time"], each["duration"]) for each in report["requests"]] == [(31, 33)] * 2
    assert rules_in(report) == {"prompt-cache-slow"}


@pytest.mark.parametrize(("weights_at", "fix"), [("1.00", "kernels are compiled"), ("0.02", "local SSD")])
def test_a_slow_load_is_the_disks_only_if_the_time_went_into_the_weights(weights_at, fix):
    stamps = {"srv    load_model": "0.00", "load_tensors: offloaded": weights_at, "main: model loaded": "1.05"}
    log = start()
    for words, stamp in stamps.items():
        log = log.replace(words, f"{stamp}.000.000 I {words}")
    (finding,) = analyze(log)["findings"]
    assert fix in str(finding["fix"])


def test_json_records_with_sorted_keys():
    def record(function, msg, **fields):
        return json.dumps({"function": function, "msg": msg, "slot_id": 0, "tid": "1", **fields}, sort_keys=True) + "\n"

    reading, writing = (line.strip() for line in timings().splitlines())
    log = record("main", "build info", build=2679) + record("launch_slot_with_data", "slot is processing task")
    log += record("print_timings", reading) + record("print_timings", f"generation {writing}")
    report = analyze(log + record("update_slots", "slot released", n_past=149, truncated=False))
    assert [(each["decode_rate"], each["depth"]) for each in report["requests"]] == [(25, 149)]


@pytest.mark.parametrize(("per_chat", "rules"), [(2048, set()), (8192, {"flash-attention-off"})])
def test_flash_attention_is_judged_by_one_chats_context(per_chat, rules):
    settings = f"llama_context: n_ctx_per_seq = {per_chat}\nllama_context: flash_attn = 0\nllama_context: n_ubatch"
    assert rules_in(analyze(start().replace("llama_context: n_ubatch", settings))) == rules


def test_a_check_that_needs_the_card_does_not_pass_without_it():
    checks = {each["rule"]: each for each in analyze(request())["checks"]}
    assert all("unknown" in checks[rule].values() for rule in ("below-expected", "gpu-contention"))


def test_a_cancelled_reply_keeps_the_speed_that_it_had():
    tag = "id  0 | task 1 |"
    log = start() + launch() + f"slot print_timing: {tag} n_decoded =    140, tg =   2.42 t/s, tg_3s =   2.39 t/s\n"
    log += f"srv stop: cancel task, id_task = 1\nslot release: {tag} stop processing: n_tokens = 300, truncated = 0\n"
    report = analyze(log)
    assert [(each["outcome"], each["decode_rate"]) for each in report["requests"]] == [("cancelled", 2.42)]
    assert "2.4 tok/s" in report["answer"]["text"]


@pytest.mark.parametrize(
    ("line", "outcome"),
    [("stop: cancel task, id_task = 7", "cancelled"), ("send_error: task id = 7, error: Compute error.", "failed")],
)
def test_a_request_that_is_cut_short_comes_before_the_next_one_on_another_slot(line, outcome):
    log = start() + launch(task=7, slot=1) + f"srv {line}\n"
    log += "slot release: id  1 | task 7 | stop processing: n_tokens = 300, truncated = 0\n" + request(task=8)
    assert [each["outcome"] for each in analyze(log)["requests"]] == [outcome, "finished"]


@pytest.mark.parametrize(("prompt", "is_repeated"), [(280, False), (2800, True)])
def test_only_long_prompts_are_taken_for_repeats_by_their_lengths(prompt, is_repeated):
    text = run_analyze(start() + request(prompt=prompt) + request(task=2, prompt=prompt + 6)).output
    assert ("reading tokens again" in text) == is_repeated


def test_llama_swaps_own_lines_alone_say_how_to_get_the_models():
    result = run_analyze("[INFO] <m> Health check passed on http://127.0.0.1:5815/health\n")
    assert (result.exit_code, "logToStdout: both" in " ".join(result.output.split())) == (2, True)


def test_the_time_that_saving_idle_slots_takes_is_part_of_the_request():
    """Its timings count 0.2 s and 2 s, of the 5.2 s in its slot."""
    log = start() + "0.10.000.000 I slot launch_slot_: id  1 | task 68 | processing task, is_child = 0\n"
    log += "0.10.001.000 I slot slot_save_an: id  2 | task -1 | saving idle slot to prompt cache\n"
    log += "0.15.199.000 I slot print_timing: id  1 | task 68 | \n" + timings()
    log += "0.15.200.000 I slot      release: id  1 | task 68 | stop processing: n_tokens = 149, truncated = 0\n"
    (found,) = analyze(log)["requests"]
    figures = found["duration"], found["first_token_time"], found["account"]["cache"], found["account"]["other"]
    assert figures == pytest.approx((5.2, 3.2, 3.0, 0), abs=1e-6)
