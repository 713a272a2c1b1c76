"""What is known of each flag, and what is shown of a command because of it."""

import gzip
import shlex
import subprocess

import pytest

from llama_watchdog.runtimes.llama_server.flag_classes import CLASSES
from llama_watchdog.runtimes.llama_server.flags import FLAGS
from llama_watchdog.runtimes.llama_server.masking import masked
from tests.support import needs
from tests.support.help_text import mistakes


def captured_help(build):
    return gzip.decompress(needs.shared(f"data/llama-server/{build}/help.txt.gz").read_bytes()).decode()


@pytest.mark.parametrize("build", ["b5649", "b6441", "b7700", "b9222", "f5e6915"])
def test_all_in_a_captured_help_is_classed(build):
    assert list(mistakes(captured_help(build))) == []


@pytest.mark.live
@pytest.mark.parametrize("build", [5649, 7700, 9222])
def test_all_in_a_real_builds_help_is_classed(build):
    text = subprocess.run([needs.llama_server(build), "--help"], capture_output=True, text=True).stdout
    assert list(mistakes(text)) == []


def test_a_new_flag_a_new_variable_and_a_flag_that_begins_to_write_are_noticed():
    text = captured_help("b9222").replace("(env: LLAMA_LOG_FILE)", "(env: LLAMA_FILE)")
    text += "\n--dump-dir PATH   where to dump\n--swa-full   save the cache to a file"
    assert list(mistakes(text)) == [
        "not classed: ['LLAMA_FILE']",
        "not classed: ['--dump-dir']",
        "may write or listen: ['--swa-full']",
    ]


def test_the_flags_that_rules_know_are_classed():
    names = {name for flag in FLAGS.values() for name in (*flag.names, *flag.negations, flag.variable) if name}
    assert names - CLASSES.keys() == set()


@pytest.mark.parametrize(
    "line",
    [
        "llama-server --api-key zebra --api_key -zebra -hft zebra --hf-token=zebra --connect-code zebra",
        "llama-server -sys zebra --grammar zebra -r zebra --chat-template zebra --reasoning-budget-message zebra",
        """llama-server --chat-template-kwargs '{"identity": "zebra"}' --mcp-servers-json '{"zebra": 1}'""",
        "llama-server --of-a-fork zebra --also=zebra --fork-token -zebra --metrics zebra -c 512 zebra",
        "llama-server -mu https://u:zebra@h/m?zebra -mmu 'https://u:a@zebra@h/m#zebra'",
        "env HF_TOKEN=zebra LLAMA_API_KEY=zebra MINE=zebra NVIDIA_API_KEY=zebra llama-server",
        "env https_proxy=http://u:zebra@h LLAMA_ARG_CHAT_TEMPLATE=zebra A=/zebra/llama-server llama serve",
        "vault exec --token zebra -- llama-server -m m.gguf",
        "ollama runner --new-flag zebra",
        "env NVIDIA_NGC_PAT=zebra CUDA_CLOUD=zebra llama-server --override-kv tokenizer.chat_template=str:zebra",
        """sh -c 'exec env HF_TOKEN=zebra /bin/llama-server' x -m m.gguf""",
        """sh -c 'login zebra; llama-server "$@"' x -m m.gguf""",
    ],
)
def test_what_may_be_a_secret_or_a_prompt_is_masked(line):
    words = masked(shlex.split(line))
    assert ("zebra" in " ".join(words), len(words)) == (False, len(shlex.split(line)))


@pytest.mark.parametrize(
    "line",
    [
        "/opt/b/llama-server -m 'My models/m.gguf' -ngl -1 -fa on -fa --cache-prompt --api-key-file keys -a -b",
        """llama-server --chat-template chatml --chat-template-kwargs '{"enable_thinking": false}' -mla 3 -fmoe""",
        "llama-server --lora-scaled a.gguf 0.5 -ot 'blk.*=CPU' --host 0.0.0.0 --log-file s.log",
        "env -u LLAMA_ARG_BATCH CUDA_VISIBLE_DEVICES=1 LLAMA_ARG_UBATCH=64 taskset -c 0-3 nice -n 5 llama serve -c 512",
        "env LLAMA_ARG_MODEL=m.gguf HSA_ENABLE_SDMA=0 ionice -c idle llama-server --override-kv a.b=int:4",
        "/usr/bin/watchdogctl run -- llama-server -m m.gguf",
        "/usr/bin/ollama runner --model /blobs/sha256-ab --port 40123",
    ],
)
def test_what_is_known_to_be_harmless_stays(line):
    assert list(masked(shlex.split(line))) == shlex.split(line)
