"""The settings that make a server's setup. Speeds are compared, and windows run on, only within one setup."""

from llama_watchdog.model.subjects import Values, digest

# A setting that is absent adds nothing to the digest, so a new one may be listed if most servers go without it.
# To take one out, or to change how its value is written, would orphan the stored baselines.
SETUP_SETTINGS = tuple(
    f"config.{key}"
    for key in (
        *("batch", "ubatch", "context", "slots", "slot_context", "threads", "flash_attention"),
        *("cache_type_k", "cache_type_v", "kv_offload", "kv_unified", "swa_full", "cache_ram"),
        *("gpu_layers", "cpu_expert_layers", "experts_on_cpu", "tensor_overrides"),
        *("devices", "main_gpu", "split_mode", "tensor_split", "draft_model", "draft_type"),
        *("unified_memory", "vulkan_host_memory", "vulkan_small_bar", "radv_no_spill"),
    )
)
# What database schema 4 keyed its baselines on, in its order: the flags of a process, or else what /props shows.
_SCHEMA_4_FLAGS = tuple(
    f"config.{key}"
    for key in (
        *("batch", "ubatch", "context", "slots", "gpu_layers", "threads", "flash_attention", "cache_type_k"),
        *("cache_type_v", "kv_offload", "kv_unified", "swa_full", "cpu_expert_layers", "experts_on_cpu", "cache_ram"),
        *("sleep_after", "unified_memory", "vulkan_host_memory", "vulkan_small_bar", "radv_no_spill"),
    )
)
_SCHEMA_4_PROPS = ("server.router", "server.build", "model.name", "config.slots", "config.slot_context")


def setup_from_flags(model: str | None, config: Values) -> tuple[str, str]:
    """The setup's digest, and the one that schema 4 gave it."""
    return _digest(model, config), digest(model, _only(_SCHEMA_4_FLAGS, config))


def setup_from_props(props: Values) -> tuple[str, str]:
    """The same, for a server whose process cannot be seen."""
    return _digest(props.get("model.name"), props), digest(_only(_SCHEMA_4_PROPS, props))


def _digest(model: object, values: Values) -> str:
    stated = sorted(_only(SETUP_SETTINGS, values).items())
    return digest(model, *(f"{name}={value if isinstance(value, str) else float(value)}" for name, value in stated))


def _only(names: tuple[str, ...], values: Values) -> Values:
    return {name: values[name] for name in names if name in values}
