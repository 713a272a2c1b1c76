"""What differs between two starts of a server, in the words of its command line, and how to go back."""

import math
from collections.abc import Iterable, Iterator

from llama_watchdog.model.points import Variant
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import MIB, Value, plain_value
from llama_watchdog.runtimes.llama_server.flags import ALL_LAYERS, FLAGS, SETTABLE, UNSET
from llama_watchdog.runtimes.llama_server.setup import SETUP_SETTINGS
from llama_watchdog.runtimes.registry import what_is_versioned

_KEYS = [key for name in SETUP_SETTINGS if (key := name.removeprefix("config.")) in FLAGS and key != "kv_unified"]
_SIGNALS = ("model.size", *(f"config.{key}" for key in _KEYS), "server.gpu_layers", "server.offloaded")
OTHER_FILE = "the model file is another"
_MOVED = 0.03  # of the model; a launcher's figure varies by less from load to load


def settings_of(server: Values) -> Values:
    """The settings and the placement, and the size that tells two files of one name apart."""
    settings = {name: server[name] for name in _SIGNALS if name in server}
    if "config.slot_context" in server:  # which may be all that a launcher tells
        settings.setdefault(
            "config.context", float(server["config.slot_context"]) * float(server.get("config.slots", 1))
        )
    return settings


def is_same_model(before: Values, after: Values) -> bool:
    """Compares sizes loosely, since the header, the log and the server each round them differently."""
    old, new = (float(settings.get("model.size", 0)) for settings in (before, after))
    return bool(before) and abs(old - new) <= 0.02 * old


def is_other_file(before: Values, after: Values) -> bool:
    return "model.size" in before.keys() & after.keys() and not is_same_model(before, after)


def changes_between(before: Variant, after: Variant) -> list[str]:
    """What is unknown on one side has not changed."""
    changes = []
    if before.build and after.build and before.build != after.build:
        changes.append(f"{what_is_versioned(after.build)} went from {before.build} to {after.build}")
    if before.driver and after.driver and before.driver != after.driver:
        changes.append(f"the driver went from {before.driver} to {after.driver}")
    old, new = dict(before.flags), dict(after.flags)
    keys = _changed_keys(old, new)
    for key in keys:
        was, now = (_word(key, side.get(f"config.{key}")) for side in (old, new))
        changes.append(f"{FLAGS[key].names[-1 if FLAGS[key].switch else 0]} went from {was} to {now}")
    moves = _moves(old, new) if "gpu_layers" not in keys else ()
    return [*changes, *moves, *[OTHER_FILE] * is_other_file(old, new)]


def undoing(before: Variant, after: Variant) -> dict[str, str]:
    """The settings of a fix that takes a change of flags back. Empty unless they take back all of it, and can help."""
    old, new = dict(before.flags), dict(after.flags)
    keys = _changed_keys(old, new)
    lacks_a_path = "draft_model" in keys and "config.draft_model" in old  # only the file's name is kept
    # If less is on the GPU though the context shrank, something else took the room, and more context would need more.
    has_shrunk = "context" in keys and float(new.get("config.context", math.inf)) < float(old.get("config.context", 0))
    if lacks_a_path or not set(keys) <= set(SETTABLE) or (has_shrunk and any(_moves(old, new))):
        return {}
    return as_a_fix(old, keys)


def as_a_fix(server: Values, keys: Iterable[str]) -> dict[str, str]:
    """A server's settings, written as in a rule's `set`."""
    values = {key: server.get(f"config.{key}", UNSET) for key in keys}
    return {
        key: "all" if key == "gpu_layers" and value == ALL_LAYERS else plain_value(value)
        for key, value in values.items()
    }


def is_only_flags(before: Variant, after: Variant) -> bool:
    return len(changes_between(before, after)) == len(_changed_keys(dict(before.flags), dict(after.flags)))


def _changed_keys(before: Values, after: Values) -> list[str]:
    """A flag that is absent has its default only where the flags are known, and then the step size always is."""
    both = before.keys() & after.keys()
    keys = _KEYS if "config.ubatch" in both else [key for key in _KEYS if f"config.{key}" in both]
    return [key for key in keys if before.get(f"config.{key}") != after.get(f"config.{key}")]


def _moves(before: Values, after: Values) -> Iterator[str]:
    both = before.keys() & after.keys()
    if "server.gpu_layers" in both:
        old, new = float(before["server.gpu_layers"]), float(after["server.gpu_layers"])
        if old != new:
            yield f"the layers on the GPU {_way(old, new)} from {old:.0f} to {new:.0f}"
    elif "server.offloaded" in both:
        old, new = float(before["server.offloaded"]), float(after["server.offloaded"])
        if abs(old - new) > _MOVED:
            yield f"its share on the GPU {_way(old, new)} from {old:.0%} to {new:.0%}"


def _way(old: float, new: float) -> str:
    return "fell" if new < old else "rose"


def _word(key: str, value: Value | None) -> str:
    if value is None:
        return "its default"
    if isinstance(value, bool):
        return "on" if value else "off"
    if key.endswith("_layers") and value == ALL_LAYERS:
        return "all"
    return plain_value(float(value) / MIB if key == "cache_ram" else value)
