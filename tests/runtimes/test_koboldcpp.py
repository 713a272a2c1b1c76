"""KoboldCpp's log."""

import pytest

from tests.support.logs import analyze, rules_in, run_analyze

START = """\
Welcome to KoboldCpp - Version 1.118
ggml_cuda_init: found 1 CUDA devices:
llama_model_loader: loaded meta data with 30 key-value pairs and 290 tensors from /m/heron.gguf (version GGUF V3)
load_tensors: offloaded 33/33 layers to GPU
Load Text Model OK: True
"""
PROMPT = "Processing Prompt [BLAS] (512 / 600 tokens)\rProcessing Prompt [BLAS] (600 / 600 tokens)\n"
SUMMARIES = [
    "[10:11:12] CtxLimit:2050/8192, Init:0.05s, Processed:600 in 2.00s (300.00T/s), "
    "Generated:100/512 in 4.00s (25.00T/s), Total:6.00s\n",
    "CtxLimit:2050/8192, Amt:100/512, Init:0.01s, Process:2.00s (300.00T/s), Generate:4.00s (25.00T/s), Total:6.00s\n",
    "CtxLimit: 2050/8192, Process:2.00s (3.3ms/T = 300.00T/s), Generate:4.00s (40.0ms/T = 25.00T/s), Total:6.00s\n",
    "ContextLimit: 2050/8192, Processing:2.00s (3.3333ms/T), Generation:4.00s (40.0ms/T), Total:6.00s (16.67T/s)\n",
]


@pytest.mark.parametrize("prompt", [PROMPT, ""], ids=["with progress", "quiet"])
@pytest.mark.parametrize("summary", SUMMARIES)
def test_each_form_of_summary_is_a_request(prompt, summary):
    report = analyze(START + prompt + summary)
    (request,) = report["requests"]
    expected = {"prompt_tokens": 600, "cached_tokens": 1350, "generated_tokens": 100, "depth": 2050, "duration": 6}
    expected |= {"prefill_rate": 300, "decode_rate": 25}

    assert {key: request[key] for key in expected} == pytest.approx(expected, rel=0.001)
    assert [(each["name"], each["launcher"]) for each in report["starts"]] == [("heron", "koboldcpp")]


def test_a_reply_is_neither_judged_nor_quoted():
    log = START + SUMMARIES[0] + "Output: It printed\nCUDA error: my secret\n"
    assert rules_in(analyze(log)) == set()
    assert "secret" not in run_analyze(log).output
    assert rules_in(analyze(log + PROMPT + "CUDA error: unknown error\n")) == {"server-crashed"}


def test_a_fix_has_koboldcpps_flag():
    log = START.replace("Load Text", "llama_context: n_ubatch = 16\nLoad Text")
    assert "KoboldCpp spells it --blasbatchsize 512." in [finding["where"] for finding in analyze(log)["findings"]]
