import pytest

from llama_watchdog.runtimes.llama_server import flags


def signals(line, complete=True, **environment):
    return flags.config_signals(flags.read_options(["llama-server", *line.split()], environment), complete)


@pytest.mark.parametrize(
    ("line", "signal", "value"),
    [
        ("", "ubatch", 512),
        ("-b 8", "ubatch", 8),
        ("-ub 4 --ubatch_size 64", "ubatch", 64),
        ("-c 0", "context", None),
        ("-c lots", "context", None),
        ("-b", "batch", None),
        ("-ngl all", "gpu_layers", 999),
        ("-ngl 0", "gpu_layers", 0),
        ("-ngl -1", "gpu_layers", None),
        ("-fa -t 4", "flash_attention", "on"),
        ("-fa -t 4", "threads", 4),
        ("-fa off", "flash_attention", "off"),
        ("", "flash_attention", None),
        ("-nkvo", "kv_offload", False),
        ("-ot .ffn_.*_exps.=CPU", "experts_on_cpu", True),
        ("-ncmoe 0", "experts_on_cpu", False),
        ("--sleep-idle-seconds -1", "sleep_after", None),
        ("--alias -b -cram 512", "cache_ram", 512 * 2**20),
    ],
)
def test_arguments(line, signal, value):
    assert signals(line).get(f"config.{signal}") == value


def test_arguments_win_over_variables():
    values = signals("-b 1024", LLAMA_ARG_BATCH="8", LLAMA_ARG_UBATCH="16")
    assert (values["config.batch"], values["config.ubatch"]) == (1024, 16)


def test_defaults_are_unknown_when_the_environment_is():
    assert signals("-b 8", complete=False) == {"config.batch": 8}


@pytest.mark.parametrize("variable", ["LLAMA_LOG_FILE", "LLAMA_ARG_LOG_FILE"])
def test_a_log_file_is_found_under_either_variable(variable):
    assert flags.read_options(["llama-server"], {variable: "my.log"}) == {"log_file": "my.log"}


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"model": "/m/qwen3-14b-Q4_K_M.gguf"}, "qwen3-14b-Q4_K_M"),
        ({"model": r"C:\m\big-00001-of-00003.gguf"}, "big"),
        ({"model": "m.gguf", "alias": "chat,other"}, "chat"),
        ({"repository": "org/model:Q4_0"}, "org/model:Q4_0"),
        ({}, None),
    ],
)
def test_model_names(options, name):
    assert flags.model_name(options) == name
