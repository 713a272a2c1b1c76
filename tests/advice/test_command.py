import pytest

from llama_watchdog.advice.command import fixed_command, shell_line
from llama_watchdog.llama import flags
from llama_watchdog.signals.samples import Launch

NEW = frozenset([flags.FLASH_ATTENTION_TAKES_VALUE, flags.LAYERS_TAKE_WORDS])
OLD = frozenset()


@pytest.mark.parametrize(
    ("line", "features", "settings", "result"),
    [
        ("--ctx-size 9 -m a", NEW, {"context": "4096.4"}, "--ctx-size 4096 -m a"),
        ("-b 1 -m a -b 2", NEW, {"batch": "8", "ubatch": "4"}, "-m a -b 8 -ub 4"),
        ("-m a", NEW, {"gpu_layers": "all", "flash_attention": "on"}, "-m a -ngl all -fa on"),
        ("-m a", OLD, {"gpu_layers": "all", "flash_attention": "on"}, "-m a -ngl 999 -fa"),
        ("-fa -m a", OLD, {"flash_attention": "off"}, "-m a"),
        ("-nkvo -m a", OLD, {"kv_offload": "true", "metrics": "true"}, "-m a --metrics"),
        ("-m a", NEW, {"cache_ram": str(2**30)}, "-m a --cache-ram 1024"),
    ],
)
def test_settings_are_applied_in_the_builds_syntax(line, features, settings, result):
    assert fixed_command(Launch(("s", *line.split()), features), settings) == ["s", *result.split()]


def test_there_is_no_command_without_settings_or_a_command_line():
    assert fixed_command(Launch(("s",)), {}) is None
    assert fixed_command(Launch(("s",), launcher="router"), {"batch": "1"}) is None
    assert fixed_command(None, {"batch": "1"}) is None


def test_a_line_is_quoted_for_the_shell():
    assert shell_line(["s", "-m", "my $(model).gguf"]) == "s -m 'my $(model).gguf'"
