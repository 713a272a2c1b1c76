"""What differs between two starts of a server, in the words of its command line."""

from collections.abc import Iterator

from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import MIB, Value, plain_value
from llama_watchdog.runtimes.llama_server.flags import ALL_LAYERS, FLAGS
from llama_watchdog.runtimes.llama_server.setup import SETUP_SETTINGS

_KEYS = [key for name in SETUP_SETTINGS if (key := name.removeprefix("config.")) in FLAGS and key != "kv_unified"]


def settings_of(server: Values) -> Values:
    """The settings that bear on speed, and the size that tells two files of one name apart."""
    return {name: server[name] for name in ("model.size", *(f"config.{key}" for key in _KEYS)) if name in server}


def is_same_model(before: Values, after: Values) -> bool:
    """Compares sizes loosely, since the header, the log and the server each round them differently."""
    old, new = (float(settings.get("model.size", 0)) for settings in (before, after))
    return bool(before) and abs(old - new) <= 0.02 * old


def changed_settings(before: Values, after: Values) -> Iterator[str]:
    for key in _KEYS:
        old, new = before.get(f"config.{key}"), after.get(f"config.{key}")
        if old != new:
            yield f"{FLAGS[key].names[-1 if FLAGS[key].switch else 0]} went from {_word(key, old)} to {_word(key, new)}"


def _word(key: str, value: Value | None) -> str:
    if value is None:
        return "its default"
    if isinstance(value, bool):
        return "on" if value else "off"
    if key.endswith("_layers") and value == ALL_LAYERS:
        return "all"
    return plain_value(float(value) / MIB if key == "cache_ram" else value)
