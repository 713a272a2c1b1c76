"""Ollama's log, with each of its runners."""

import pytest

from tests.support import logs
from tests.support.logs import analyze, launch, request, rules_in, start

GIB, MIB = 2**30, 2**20
CRASH = "server-crashed"


def said(*messages, level="INFO"):
    return "".join(f"time=2026-03-04T09:05:00.100Z level={level} source=server.go:1 msg={m}\n" for m in messages)


def gin(duration="58.9s", route="/api/chat", status=200, method="POST"):
    return f'[GIN] 2026/03/04 - 09:06:00 | {status} | {duration:>13} |       127.0.0.1 | {method:<8} "{route}"\n'


def header(name):
    return (
        f"llama_model_loader: loaded meta data with 30 key-value pairs and 290 tensors from /blobs/sha256-{name[0]} "
        f"(version GGUF V3 (latest))\nprint_info: general.name     = {name}\n"
    )


def vocabulary(name="Heron"):
    return header(name) + "llama_model_load: vocab only - skipping tensors\n"


def command(name="Heron"):
    return said(f'"starting runner" cmd="/usr/bin/ollama runner --model /blobs/sha256-{name[0]} --port 40111"')


def buffer(use, device, size):
    return said(f'"{use}" device={device} size="{size} GiB"')


def planned(name="Heron", on_gpu=20):
    layers = f"{on_gpu}[ID:GPU-1 Layers:{on_gpu}(12..31)]" if on_gpu else "[]"
    return (
        vocabulary(name)
        + command(name)
        + said('"loading model" "model layers"=33 requested=-1')
        + buffer("model weights", "CUDA0", 2.5)
        + buffer("model weights", "CPU", 1.5)
        + buffer("kv cache", "CUDA0", 0.5)
        + said(
            'load request="{Operation:commit LoraPath:[] Parallel:1 BatchSize:512 FlashAttention:Auto KvSize:4096 '
            f'KvCacheType: NumThreads:6 GPULayers:{layers} MultiUserCache:false}}"'
        )
    )


GPU = said('"inference compute" id=GPU-1 library=CUDA name=CUDA0 description="Some GPU"')
NO_GPU = said('"inference compute" id=cpu library=cpu')
READY = said('"llama runner started in 4.10 seconds"')


def go_runner(name="Heron", on_gpu=33):
    return (
        planned(name, on_gpu)
        + header(name)
        + f"load_tensors: offloaded {on_gpu}/33 layers to GPU\n"
        + "load_tensors:        CUDA0 model buffer size =  2460.00 MiB\n"
        + "llama_kv_cache:      CUDA0 KV buffer size =   500.00 MiB\n"
        + READY
    )


SERVER = (
    said('"using llama-server for model" model=/models/m.gguf')
    + start().replace("main: model", "srv    load_model: initializing slots, n_slots = 1\nmain: model")
    + said('"llama-server started in 2.00 seconds"')
)


def requests_by_start(log):
    return [(each["name"], each["requests"]) for each in analyze(log)["starts"]]


@pytest.mark.parametrize(("on_gpu", "rules"), [(33, set()), (20, {"partial-offload"})])
def test_the_go_runners_own_load_overrules_ollamas_estimate(on_gpu, rules):
    report = analyze(GPU + go_runner(on_gpu=on_gpu))
    (run,) = report["starts"]

    assert (run["name"], run["gpu_layers"], run["model"]["layers"], rules_in(report)) == ("Heron", on_gpu, 33, rules)
    assert (run["fit"]["weights_gpu"], run["fit"]["kv"], run["config"]["batch"]) == (2460 * MIB, 500 * MIB, 512)


@pytest.mark.parametrize("earlier", ["", go_runner("Alder")], ids=["first", "after another model"])
def test_a_load_that_is_cut_off_has_ollamas_name_and_estimate(earlier):
    run = analyze(GPU + earlier + planned())["starts"][-1]
    assert (run["name"], run["gpu_layers"], run["model"]["layers"], run["model"]["size"]) == ("Heron", 20, 33, 4 * GIB)


def test_requests_without_speeds_are_not_called_healthy():
    line = '[GIN] 2026/01/02 - 03:04:05 | 200 |         6m10s |       127.0.0.1 | POST     "/api/chat"\n'
    text = logs.run_analyze(logs.start() + line).stdout
    assert (text.startswith("Not measured yet"), "show no speeds" in text) == (True, True)


def test_a_runner_that_falls_back_to_the_cpu_is_not_hidden_by_the_estimate():
    on_cpu = "load_tensors: CPU model buffer size = 4096.00 MiB\nllama_kv_cache: CPU KV buffer size = 512.00 MiB\n"
    assert rules_in(analyze(GPU + planned(on_gpu=33) + header("Heron") + on_cpu + READY)) == {"gpu-not-used"}


def test_only_the_last_trial_of_ollamas_engine_counts():
    def trial(*weights):
        return "".join(buffer("model weights", *each) for each in weights) + buffer("kv cache", "CUDA0", 1)

    trials = trial(("CUDA0", 3), ("CUDA1", 3), ("CPU", 1)) * 2 + trial(("CUDA0", 6))
    model = said('"" architecture=qwen3 file_type=Q4_K_M name="Qwen3 8B" description="" num_tensors=399')
    (run,) = analyze(GPU + command() + model + trials + buffer("model weights", "CUDA0", 6) + READY)["starts"]

    assert (run["name"], run["model"]["quantization"], run["model"]["size"]) == ("Qwen3 8B", "Q4_K_M", 6 * GIB)
    assert (run["fit"]["weights_gpu"], run["fit"]["weights_cpu"], run["fit"]["kv"]) == (6 * GIB, None, GIB)


BROKE = r'"post predict" error="Post \"http://127.0.0.1:40111/completion\": {}"'.format
KILLED = '"llama-server terminated" error="signal: killed"'


@pytest.mark.parametrize(
    ("before", "message", "has_crashed"),
    [
        (go_runner(), BROKE("EOF"), True),
        (go_runner(), BROKE("read tcp 127.0.0.1:5->127.0.0.1:40111: read: connection reset by peer"), True),
        (go_runner(), BROKE("read tcp 127.0.0.1:5: wsarecv: An existing connection was forcibly closed by it"), True),
        (go_runner(), r'"embedding generation failed: do it: Post \"http://127.0.0.1:4/embedding\": EOF"', True),
        (go_runner(), BROKE("context canceled"), False),
        (go_runner(), r'"request failed" error="Post \"https://ollama.com:443/api/chat\": EOF"', False),
        (go_runner(), '"llama runner terminated" error="exit status 2"', True),
        (go_runner(), '"llama runner process no longer running" sys=9 string="signal: killed"', True),
        (planned(on_gpu=33), '"Load failed" error="llama runner process has terminated: signal: killed"', True),
        (SERVER + request(), KILLED, False),
        (SERVER + request(), '"llama-server terminated" error="exit status 1"', False),
        (SERVER + launch(), KILLED, True),
    ],
)
def test_a_runner_that_dies_and_one_that_is_unloaded(before, message, has_crashed):
    report = analyze(GPU + before + said(message, level="ERROR"))
    assert (CRASH in rules_in(report), bool(report["starts"][0]["failure"])) == (has_crashed, has_crashed)


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("58.9s", 58.9), ("7m11s", 431), ("1h2m3s", 3723), ("616.5ms", 0.6165), ("900.0µs", 0.0009)],
)
def test_an_access_line_is_a_request_with_a_duration(duration, seconds):
    (answered,) = analyze(GPU + go_runner() + gin(duration, "/api/embed"))["requests"]
    assert (answered["duration"], answered["decode_rate"]) == (pytest.approx(seconds, rel=0.01), None)


def test_only_answered_inference_counts():
    inference = ["/api/generate", "/api/embed", "/v1/chat/completions", "/v1/embeddings", "/v1/messages?beta=true"]
    others = ["/api/show", "/api/pull", "/api/create", "/v1/messages/count_tokens"]
    lines = [gin(route=route) for route in inference + others] + [gin(status=404), gin(method="OPTIONS")]
    lines.append(gin("852.877µs", "/api/generate"))  # an unload
    assert requests_by_start(GPU + go_runner() + "".join(lines)) == [("Heron", len(inference))]


def test_a_request_that_llama_server_times_counts_once():
    preload, embedding = gin(route="/api/generate"), gin("2s", "/api/embed")
    requests = analyze(SERVER + preload + (request() + gin()) * 2 + embedding)["requests"]
    assert [(each["generated_tokens"], each["duration"]) for each in requests] == [(50, 2.2), (50, 2.2), (None, 2)]


def test_an_answer_during_a_load_is_the_earlier_models():
    second = go_runner().replace(command(), command() + gin())
    assert requests_by_start(GPU + go_runner("Alder") + second + gin() * 2) == [("Alder", 1), ("Heron", 2)]


def test_reading_a_vocabulary_starts_no_server():
    assert requests_by_start(GPU + go_runner() + vocabulary() + gin()) == [("Heron", 1)]


def test_an_mlx_runner_has_its_own_requests():
    mlx = said('"starting mlx runner subprocess" model=qwen3.5:4b port=39675', '"mlx runner is ready" port=39675')
    assert requests_by_start(SERVER + request() + gin() + mlx + gin()) == [("m", 1), ("qwen3.5:4b", 1)]


@pytest.mark.parametrize(
    ("message", "quoted"),
    [
        ('"NVIDIA driver too old" device=GTX driver=535 required_driver="550 or newer"', "550"),
        ('"AMD driver is too old. Update it"', "AMD driver is too old"),
        ('"dropping ROCm device - no rocblas support" id=0', "dropping ROCm device"),
        ('"skipping CUDA device - compute capability not compiled" cc=500', "skipping CUDA device"),
        ('"dropping integrated GPU; to enable, set OLLAMA_IGPU_ENABLE=1" id=0', "OLLAMA_IGPU_ENABLE=1"),
    ],
)
def test_a_dropped_card_matters_only_if_no_other_is_left(message, quoted):
    (finding,) = (each for each in analyze(said(message) + NO_GPU + READY)["findings"] if each["severity"] != "info")

    assert finding["rule"] == "gpu-not-used"
    assert quoted in " ".join(finding["evidence"])
    assert rules_in(analyze(said(message) + GPU + go_runner())) == set()


LEFT_OUT = said('"dropping integrated GPU; to enable, set OLLAMA_IGPU_ENABLE=1" id=0 library=Vulkan')
OLD_DRIVER = said('"NVIDIA driver too old" device="Some GPU" driver=535 required_driver="570 or newer"')


def on_the_cpu(*lines, name="Heron"):
    placed = said('"offloaded 0/33 layers to GPU"') + buffer("model weights", "CPU", 4) + buffer("kv cache", "CPU", 0.5)
    return command(name) + "".join(lines) + placed + READY


def advice(log):
    return " ".join(logs.run_analyze(log).output.split())


@pytest.mark.parametrize(
    ("found", "fix"),
    [
        (LEFT_OUT + NO_GPU, "Set OLLAMA_IGPU_ENABLE=1"),
        (LEFT_OUT + OLD_DRIVER + NO_GPU, "Update the GPU's driver"),
        (OLD_DRIVER + LEFT_OUT + NO_GPU, "Update the GPU's driver"),
        (OLD_DRIVER + said('"no compatible GPUs were discovered"'), "Update the GPU's driver"),
        (LEFT_OUT + GPU, "Ollama leaves out a GPU that has no room"),
        (GPU + LEFT_OUT, "Ollama leaves out a GPU that has no room"),
    ],
)
def test_a_cards_trouble_comes_before_an_integrated_gpus_for_every_model(found, fix):
    assert advice(found + on_the_cpu() + on_the_cpu(name="Alder")).count(f"Fix: {fix}") == 2


def test_a_full_gpu_is_not_given_all_layers():
    memory = said('"gpu memory" id=GPU-1 library=CUDA available="0 B" free="310.0 MiB" minimum="457.0 MiB"')
    log = GPU + on_the_cpu(memory)
    assert (analyze(log)["starts"][0]["fit"]["vram_free"], "Put all layers" in advice(log)) == (310 * MIB, False)
    (of_two,) = analyze(GPU + on_the_cpu(memory, memory.replace("GPU-1", "GPU-2")))["starts"]
    assert of_two["fit"]["vram_free"] is None


@pytest.mark.parametrize(
    "start",
    [
        r'"starting runner" cmd="C:\\Users\\A B\\ollama.exe runner --model C:\\Users\\A B\\{}.gguf --port 1"',
        r'"using llama-server for model" model="C:\\Users\\A B\\{}.gguf"',
    ],
)
def test_a_space_in_the_path_leaves_the_models_apart(start):
    log = GPU + "".join(said(start.format(name)) + READY for name in ("alder", "heron"))
    assert requests_by_start(log) == [("alder", 0), ("heron", 0)]


@pytest.mark.parametrize(("folder", "has_sudo"), [("/var/lib/ollama", True), (r"C:\\Users\\a\\.ollama", False)])
def test_a_windows_log_gets_no_linux_command(folder, has_sudo):
    log = said(f'"server config" env="map[OLLAMA_MODELS:{folder}]"', '"cuda driver library init failure: 999"')
    assert ("sudo" in advice(log + NO_GPU + on_the_cpu())) == has_sudo


@pytest.mark.parametrize(
    ("log", "rules"), [("{taken}", {"start-failed"}), ("{taken}{served}", set()), ("{served}{taken}", set())]
)
def test_a_port_that_is_taken_matters_unless_the_log_shows_its_owner_at_work(log, rules):
    taken = "Error: listen tcp 127.0.0.1:11434: bind: address already in use\n"
    assert rules_in(analyze(log.format(taken=taken, served=GPU + go_runner()))) == rules


def test_the_embedding_flag_of_early_versions_says_nothing_of_the_model():
    log = said('"starting llama server" cmd="/ollama_llama_server --model /m.gguf --embedding --port 1"') + request()
    assert "generates at 25 tok/s" in advice(log)


def test_a_runner_without_its_gpu_library_is_a_broken_install():
    plan = said("offload library=cuda layers.requested=-1 layers.model=33 layers.offload=33")
    log = GPU + plan + command() + buffer("model weights", "CPU", 4) + buffer("compute graph", "CPU", 1) + READY
    assert ("lib/ollama" in advice(log), "OLLAMA_VULKAN" in advice(log)) == (True, False)


@pytest.mark.parametrize(
    ("cards", "line", "fix"),
    [
        ("1,2", '"failure during GPU discovery" error="failed to finish discovery before timeout"', "Start it again"),
        ("0", "system CPU.0.LLAMAFILE=1 compiler=cgo(gcc)", "Ollama did not load its own library"),
        ("-1", '"starting ollama engine"', "Take CUDA_VISIBLE_DEVICES=-1 out"),
    ],
)
def test_a_variable_is_blamed_only_if_it_can_be_the_cause(cards, line, fix):
    log = said(f'"server config" env="map[CUDA_VISIBLE_DEVICES:{cards}]"') + NO_GPU + on_the_cpu(said(line))
    assert (f"Fix: {fix}" in advice(log), "VISIBLE_DEVICES" in advice(log).partition("Fix:")[2]) == (
        True,
        cards == "-1",
    )


def test_the_mlx_runners_lines_give_a_prompts_reuse_its_speed_and_the_drafts():
    def at(second, message):
        return said(message).replace("09:05:00", f"09:05:{second:02}")

    log = said('"starting mlx runner subprocess" model=heron:7b port=51000', '"mlx runner is ready" port=51000')
    log += at(10, '"cache hit" total=9000 matched=6000 cached=5000 left=4000')
    log += at(14, '"Prompt processing progress" processed=2048 total=4000')
    log += at(18, '"Prompt processing progress" processed=3999 total=4000')
    log += at(30, '"speculative decode stats" iterations=84 drafted=162 accepted=126 acceptance=0.78')
    (found,) = analyze(log + gin("20.5s"))["requests"]
    keys = ("prompt_tokens", "cached_tokens", "missed_tokens", "prefill_rate", "drafted_tokens", "accepted_tokens")
    assert [found[key] for key in keys] == [4000, 5000, 1000, pytest.approx(500), 162, 126]


def test_an_mlx_prompt_that_never_matches_is_a_lost_cache():
    log = said('"starting mlx runner subprocess" model=heron:7b port=51000', '"mlx runner is ready" port=51000')
    for total in (21000, 22000, 23000):
        log += said(f'"cache miss" total={total} matched=12 cached=0 left={total}') + gin("50s")
    assert "prompt-cache-miss" in rules_in(analyze(log))


@pytest.mark.parametrize(
    ("status", "why"), [(503, "too many requests were waiting"), (500, "it was answered with status 500")]
)
def test_a_failed_request_says_what_its_status_tells(status, why):
    (found,) = analyze(command() + said('"llama runner started in 1.0 seconds"') + gin("2s", status=status))["requests"]
    assert (found["outcome"], found["failure"]) == ("failed", why)
