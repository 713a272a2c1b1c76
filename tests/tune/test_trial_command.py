"""What a trial takes over from the owner's command."""

import pytest

from llama_watchdog.runtimes.llama_server.flag_classes import CLASSES, Effect
from llama_watchdog.runtimes.llama_server.invocation import Invocation
from llama_watchdog.tune.trial_command import for_a_trial, unknown_settings, unsafe_ini_setting

TEMPLATE = {"LLAMA_ARG_CHAT_TEMPLATE": "chatml"}


def owners(line, **variables):
    return Invocation((), ("llama-server",), tuple(line.split()), variables)


def test_nothing_is_taken_over_but_what_bears_on_speed():
    others = {name: each for name, each in CLASSES.items() if each.effect is not Effect.SPEED}
    line = " ".join(f"{name} zebra" if each.takes_value else name for name, each in others.items() if name[0] == "-")
    variables = [name for name in others if name[0] != "-"]
    variables += ["LLAMA_SERVER_SLOTS_DEBUG", "AIP_HTTP_PORT", "OPENAI_API_KEY", "NVIDIA_API_KEY", "NCCL_DEBUG_FILE"]
    kept = {"LLAMA_ARG_UBATCH": "64", "CUDA_VISIBLE_DEVICES": "1", "LD_LIBRARY_PATH": "/lib", "HOME": "/h"}
    command = owners(f"-m m.gguf {line} --new zebra -ngl -1 -fa", **dict.fromkeys(variables, "zebra"), **kept)
    trial = for_a_trial(command)
    assert (trial.arguments, trial.environment) == (("-m", "m.gguf", "-ngl", "-1", "-fa"), kept | TEMPLATE)


@pytest.mark.parametrize(
    ("line", "token"),
    [("-hf a/b", "set"), ("-hf a/b -hft typed", "typed"), ("-hf a/b -hft ***", "set"), ("-m m", None)],
)
def test_a_hubs_token_is_passed_only_for_a_download_and_never_as_a_flag(line, token):
    trial = for_a_trial(owners(line, HF_TOKEN="set"))
    assert (trial.environment.get("HF_TOKEN"), len(trial.arguments)) == (token, 2)


def test_what_is_left_out_for_being_unknown_is_named():
    inherited = {"EDITOR": "vi", "LLAMA_NEW": "1", "LLAMA_WATCHDOG_INTERVAL": "1s"}
    command = owners("-m m --tools all -mla 3", **inherited, TYPED="1", HF_TOKEN="t", OMP_NUM_THREADS="2")
    assert unknown_settings(command, inherited) == ["-mla", "LLAMA_NEW", "TYPED"]


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("[*]\nc = 512\nport = 1\njinja = on\n[preset]\ntools = all", None),
        ("[*]\nlog-file = my.log", "log-file"),
        ("LLAMA_ARG_TOOLS = all", "LLAMA_ARG_TOOLS"),
        ("never-seen = 1", "never-seen"),
    ],
)
def test_a_config_ini_that_would_reach_a_trial_is_found(tmp_path, text, setting):
    (path := tmp_path / "llama.cpp" / "config.ini").parent.mkdir()
    path.write_text(text)
    assert unsafe_ini_setting({"XDG_CONFIG_HOME": str(tmp_path)}) == (setting and (str(path), setting))
