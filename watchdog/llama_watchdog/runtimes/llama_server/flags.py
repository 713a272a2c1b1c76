"""The flags of llama-server that rules and fixes speak of: what they mean, and their defaults."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from llama_watchdog.model.subjects import Values, known
from llama_watchdog.model.units import MIB, Value, parse_truth
from llama_watchdog.runtimes.llama_server.flag_classes import normalised
from llama_watchdog.runtimes.machine import gpu_variables

ALL_LAYERS = 999
UNSET = "unset"  # as the value of a fix's setting, it takes the flag away
MASK = "***"
RUN_VARIABLE = "LLAMA_WATCHDOG_RUN"  # set by `watchdogctl run`, to the names of the variables that it added
TUNE_VARIABLE = "LLAMA_WATCHDOG_TUNE"  # in a trial, the pid of the `watchdogctl tune` that it belongs to

# What a build accepts is told by what it shows, never by its number, which packaged builds get wrong.
FLASH_ATTENTION_TAKES_VALUE = "flash-attention-takes-value"
LAYERS_TAKE_WORDS = "layers-take-words"
DRAFT_FLAGS_RENAMED = "draft-flags-renamed"


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]  # the first is the one to write
    variable: str | None = None
    switch: bool = False  # takes no value
    negations: tuple[str, ...] = ()


FLAGS = {
    "batch": Flag(("-b", "--batch-size"), "LLAMA_ARG_BATCH"),
    "ubatch": Flag(("-ub", "--ubatch-size"), "LLAMA_ARG_UBATCH"),
    "context": Flag(("-c", "--ctx-size"), "LLAMA_ARG_CTX_SIZE"),
    "slots": Flag(("-np", "--parallel"), "LLAMA_ARG_N_PARALLEL"),
    "gpu_layers": Flag(("-ngl", "--gpu-layers", "--n-gpu-layers"), "LLAMA_ARG_N_GPU_LAYERS"),
    "threads": Flag(("-t", "--threads"), "LLAMA_ARG_THREADS"),
    "threads_batch": Flag(("-tb", "--threads-batch")),
    "flash_attention": Flag(("-fa", "--flash-attn"), "LLAMA_ARG_FLASH_ATTN"),
    "cache_type_k": Flag(("-ctk", "--cache-type-k"), "LLAMA_ARG_CACHE_TYPE_K"),
    "cache_type_v": Flag(("-ctv", "--cache-type-v"), "LLAMA_ARG_CACHE_TYPE_V"),
    "kv_offload": Flag(("-kvo", "--kv-offload"), "LLAMA_ARG_KV_OFFLOAD", True, ("-nkvo", "--no-kv-offload")),
    "kv_unified": Flag(("-kvu", "--kv-unified"), "LLAMA_ARG_KV_UNIFIED", True, ("-no-kvu", "--no-kv-unified")),
    "swa_full": Flag(("--swa-full",), "LLAMA_ARG_SWA_FULL", True),
    "cache_ram": Flag(("--cache-ram", "-cram"), "LLAMA_ARG_CACHE_RAM"),
    "metrics": Flag(("--metrics",), "LLAMA_ARG_ENDPOINT_METRICS", True),
    "cpu_moe": Flag(("--cpu-moe", "-cmoe"), "LLAMA_ARG_CPU_MOE", True),
    "cpu_expert_layers": Flag(("--n-cpu-moe", "-ncmoe"), "LLAMA_ARG_N_CPU_MOE"),
    "tensor_overrides": Flag(("-ot", "--override-tensor"), "LLAMA_ARG_OVERRIDE_TENSOR"),
    "cpu_ffn_layers": Flag(("--n-cpu-ffn", "-ncffn"), "LLAMA_ARG_N_CPU_FFN"),
    "rpc": Flag(("--rpc",), "LLAMA_ARG_RPC"),
    "numa": Flag(("--numa",), "LLAMA_ARG_NUMA"),
    "vision_offload": Flag(("--mmproj-offload",), "LLAMA_ARG_MMPROJ_OFFLOAD", True, ("--no-mmproj-offload",)),
    "devices": Flag(("-dev", "--device"), "LLAMA_ARG_DEVICE"),
    "main_gpu": Flag(("-mg", "--main-gpu"), "LLAMA_ARG_MAIN_GPU"),
    "split_mode": Flag(("-sm", "--split-mode"), "LLAMA_ARG_SPLIT_MODE"),
    "tensor_split": Flag(("-ts", "--tensor-split"), "LLAMA_ARG_TENSOR_SPLIT"),
    "draft_model": Flag(("-md", "--model-draft", "--spec-draft-model"), "LLAMA_ARG_MODEL_DRAFT"),
    "draft_repository": Flag(("-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf"), "LLAMA_ARG_HFD_REPO"),
    "draft_type": Flag(("--spec-type",), "LLAMA_ARG_SPEC_TYPE"),
    "draft_tokens": Flag(("--spec-draft-n-max", "--draft-max", "--draft", "--draft-n"), "LLAMA_ARG_DRAFT_MAX"),
    "sleep_after": Flag(("--sleep-idle-seconds",)),
    "embeddings": Flag(("--embeddings", "--embedding"), "LLAMA_ARG_EMBEDDINGS", True),
    "reranking": Flag(("--reranking", "--rerank"), "LLAMA_ARG_RERANKING", True),
    "pooling": Flag(("--pooling",), "LLAMA_ARG_POOLING"),
    "model": Flag(("-m", "--model"), "LLAMA_ARG_MODEL"),
    "repository": Flag(("-hf", "-hfr", "--hf-repo"), "LLAMA_ARG_HF_REPO"),
    "alias": Flag(("-a", "--alias"), "LLAMA_ARG_ALIAS"),
    "host": Flag(("--host",), "LLAMA_ARG_HOST"),
    "port": Flag(("--port",), "LLAMA_ARG_PORT"),
    "api_prefix": Flag(("--api-prefix",), "LLAMA_ARG_API_PREFIX"),
    "api_key": Flag(("--api-key",), "LLAMA_API_KEY"),
    "api_key_file": Flag(("--api-key-file",), "LLAMA_ARG_API_KEY_FILE"),
    "tls_certificate": Flag(("--ssl-cert-file",), "LLAMA_ARG_SSL_CERT_FILE"),
    "log_file": Flag(("--log-file",), "LLAMA_ARG_LOG_FILE"),
}

_RENAMED_VARIABLES = {
    "draft_model": "LLAMA_ARG_SPEC_DRAFT_MODEL",
    "draft_repository": "LLAMA_ARG_SPEC_DRAFT_HF_REPO",
    "log_file": "LLAMA_LOG_FILE",
}
# What a rule's `set:` may change.
SETTABLE = (
    "batch",
    "ubatch",
    "context",
    "slots",
    "gpu_layers",
    "threads",
    "flash_attention",
    "cache_type_k",
    "cache_type_v",
    "kv_offload",
    "cpu_expert_layers",
    "tensor_split",
    "cache_ram",
    "metrics",
    "devices",
    "main_gpu",
    "split_mode",
    "draft_model",
    "draft_type",
    "vision_offload",
    "numa",
)

DEFAULT_PORTS = (8080, 9931)

# Only those that every build shares.
_DEFAULTS = {"batch": "2048", "ubatch": "512", "cache_type_k": "f16", "cache_type_v": "f16", "kv_offload": "true"}

_BY_NAME = {name: key for key, flag in FLAGS.items() for name in flag.names + flag.negations}
_FLASH_ATTENTION = {"on": "on", "off": "off", "auto": "auto", "-1": "auto", "enabled": "on", "disabled": "off"}
_OWN_VARIABLE = re.compile(r"LLAMA_ARG_\w+|LLAMA_API_KEY|GGML_\w+|\w+_VISIBLE_DEVICES|HSA_OVERRIDE_GFX_VERSION")


@dataclass(frozen=True)
class Argument:
    """One flag that the table knows, as it stands in a command line."""

    key: str
    value: str
    start: int
    end: int


def _flash_attention(text: str) -> str | None:
    truth = None if text == "" else parse_truth({"1": "on", "0": "off"}.get(text, text))
    return _FLASH_ATTENTION.get(text) if truth is None else ("on" if truth else "off")


def find_arguments(argv: Sequence[str]) -> list[Argument]:
    found, index = [], 1
    while index < len(argv):
        word, end = normalised(argv[index]), index + 1
        following = argv[end] if end < len(argv) else ""
        if key := _BY_NAME.get(word):
            # Older builds take a bare -fa, and newer ones insist on a value.
            if FLAGS[key].switch or (key == "flash_attention" and not _flash_attention(following)):
                value = "false" if word in FLAGS[key].negations else "true"
            else:
                value, end = following, end + 1
            found.append(Argument(key, value, index, end))
        index = end
    return found


def read_options(argv: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Values by the table's keys. Arguments win over variables, and a later argument over an earlier one."""
    variables = ((key, flag.variable or "") for key, flag in FLAGS.items())
    options = {key: environment[variable] for key, variable in variables if variable in environment}
    options |= {key: environment[variable] for key, variable in _RENAMED_VARIABLES.items() if variable in environment}
    if "LLAMA_ARG_NO_KV_OFFLOAD" in environment:
        options["kv_offload"] = "false"
    return options | {argument.key: argument.value for argument in find_arguments(argv)}


def read_ini(text: str) -> dict[str, str]:
    """A config.ini's keys are flags without their dashes, or variables. Other sections than these are a router's."""
    sections: dict[str, dict[str, str]] = {"*": {}, "default": {}}
    section = sections["default"]
    for line in text.splitlines():
        word, equals, value = (part.strip() for part in re.split("[;#]", line)[0].partition("="))
        if word.startswith("[") and not equals:
            section = sections.get(word.strip("[] "), {})
        elif equals:
            section[word] = value
    return sections["*"] | sections["default"]


def read_ini_options(text: str) -> dict[str, str]:
    keys = {name.lstrip("-"): (key, name) for name, key in _BY_NAME.items()}
    keys |= {flag.variable: (key, "") for key, flag in FLAGS.items() if flag.variable}
    found = ((*keys[word], value) for word, value in read_ini(text).items() if word in keys)
    return {key: str(not is_on(value)).lower() if name in FLAGS[key].negations else value for key, name, value in found}


def config_signals(options: Mapping[str, str], complete: bool) -> Values:
    """`complete` says that the environment was readable too: otherwise an absent flag is unknown, not its default."""
    options = (_DEFAULTS if complete else {}) | dict(options)
    batch, ubatch = _positive(options.get("batch")), _positive(options.get("ubatch"))
    cache_ram = _number(options.get("cache_ram"))
    draft = options.get("draft_repository") or options.get("draft_model")
    as_typed = ("devices", "split_mode", "tensor_split", "tensor_overrides", "draft_type", "numa")
    keeps_weights = _positive(options.get("cpu_ffn_layers")) or "=CPU" in options.get("tensor_overrides", "")
    return known(
        {
            **{f"config.{key}": options.get(key) for key in as_typed},
            "config.main_gpu": _number(options.get("main_gpu")),
            "config.draft_model": name_from_path(draft) if draft else None,
            "config.speculative": bool(draft or options.get("draft_type", "none") != "none") or None,
            "config.rpc": bool(options.get("rpc")) or None,
            "config.weights_on_cpu": bool(keeps_weights) or None,
            "config.vision_offload": is_on(options.get("vision_offload")),
            "config.batch": batch,
            "config.ubatch": min(batch, ubatch) if batch and ubatch else ubatch,
            "config.context": _positive(options.get("context")),
            "config.slots": _positive(options.get("slots")),
            "config.gpu_layers": _gpu_layers(options.get("gpu_layers")),
            "config.threads": _positive(options.get("threads")),
            "config.flash_attention": _flash_attention(options.get("flash_attention", "")),
            "config.cache_type_k": options.get("cache_type_k"),
            "config.cache_type_v": options.get("cache_type_v"),
            "config.kv_offload": is_on(options.get("kv_offload")),
            "config.kv_unified": is_on(options.get("kv_unified")),
            "config.swa_full": is_on(options.get("swa_full")),
            "config.cpu_expert_layers": ALL_LAYERS
            if is_on(options.get("cpu_moe"))
            else _positive(options.get("cpu_expert_layers")),
            "config.experts_on_cpu": _experts_on_cpu(options) or (False if complete else None),
            "config.cache_ram": cache_ram * MIB if cache_ram is not None and cache_ram >= 0 else None,
            "config.sleep_after": _positive(options.get("sleep_after")),
            "config.pooling": _pooling(options),
        }
    )


def _pooling(options: Mapping[str, str]) -> str | None:
    if is_on(options.get("reranking")):
        return "rerank"
    if is_on(options.get("embeddings")):
        return "rerank" if options.get("pooling") == "rank" else "embedding"
    return None


def build_defaults(stated: Collection[str], features: frozenset[str], is_mac: bool) -> Values:
    """The defaults that differ between builds, for the options that are not `stated`."""
    defaults: dict[str, Value | None]
    if LAYERS_TAKE_WORDS in features:
        defaults = {"flash_attention": "auto", "cache_ram": 8192.0 * MIB, "kv_unified": "slots" not in stated}
    elif FLASH_ATTENTION_TAKES_VALUE in features:
        defaults = {"flash_attention": "auto", "gpu_layers": float(ALL_LAYERS)}
    else:
        defaults = {"flash_attention": "off", "gpu_layers": None if is_mac else 0.0}  # Metal has always had them all
    return known({f"config.{key}": value for key, value in defaults.items() if key not in stated})


def total_context(values: Values) -> float | None:
    """From what /props shows: slots either share one context, or split it."""
    each, slots, is_shared = (values.get(f"config.{key}") for key in ("slot_context", "slots", "kv_unified"))
    return float(each) * (1 if is_shared else float(slots)) if each and slots else None


def own_variables(environment: Mapping[str, str]) -> tuple[str, ...]:
    """The names of those without which the same command line would start another server.

    RUN_VARIABLE stands for all that `watchdogctl run` has added.
    """
    names = environment.keys() - environment.get(RUN_VARIABLE, "").split()
    return tuple(sorted(name for name in names if name == RUN_VARIABLE or _OWN_VARIABLE.fullmatch(name)))


def environment_signals(environment: Mapping[str, str]) -> Values:
    """The variables of the GPU back ends. Vulkan's count as set even at 0."""
    return known({"config.gpu_variables": gpu_variables(environment)}) | {
        "config.unified_memory": environment.get("GGML_CUDA_ENABLE_UNIFIED_MEMORY", "0") != "0",
        "config.vulkan_host_memory": bool(
            {"GGML_VK_ALLOW_SYSMEM_FALLBACK", "GGML_VK_PREFER_HOST_MEMORY"} & environment.keys()
        ),
        "config.vulkan_small_bar": "GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM" in environment,
        "config.radv_no_spill": "nogttspill" in environment.get("RADV_PERFTEST", ""),
    }


def model_name(options: Mapping[str, str]) -> str | None:
    name = options.get("alias", "").partition(",")[0] or options.get("repository") or options.get("model")
    return name_from_path(name) if name else None


def name_from_path(path: str) -> str:
    if not path.endswith(".gguf") and "/blobs/" not in path.replace("\\", "/"):
        return path
    name = re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", re.split(r"[/\\]", path)[-1])
    return name[:19] if name.startswith("sha256") else name


def _number(text: str | None) -> float | None:
    return float(text) if text and re.fullmatch(r"-?\d{1,12}", text) else None


def _positive(text: str | None) -> float | None:
    number = _number(text)
    return number if number and number > 0 else None


def is_on(text: str | None) -> bool | None:
    return None if text is None else text.lower() in ("1", "true", "on", "enabled")


def _gpu_layers(text: str | None) -> float | None:
    # -1 has meant none, all and auto, in that order.
    number = float(ALL_LAYERS) if text == "all" else _number(text)
    return number if number is not None and number >= 0 else None


def _experts_on_cpu(options: Mapping[str, str]) -> bool:
    overridden = re.search(r"exps[^,]*=CPU", options.get("tensor_overrides", ""))
    return bool(is_on(options.get("cpu_moe")) or _positive(options.get("cpu_expert_layers")) or overridden)
