"""llama.cpp's log lines that mean something, as a table. Each runtime adds its own. The first row that matches wins.

A row's kind names its handler, and its groups are that handler's fields. In a pattern, a space stands for any
white space, `#` for a whole number and `~` for one that may have a decimal point or comma. No pattern may depend
on the value of a digit, because lines are sorted by their shape, with every digit as 0.
Function names change between builds, so rows match the message. Only matched text is ever quoted.
"""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from llama_watchdog.runtimes.interface import Row, Runtime
from llama_watchdog.runtimes.registry import RUNTIMES


@dataclass(frozen=True)
class Pattern:
    row: Row
    text: str  # as a plain regular expression
    runtime: Runtime | None  # set if the line shows that the log is this runtime's

    @cached_property
    def regex(self) -> re.Pattern[str]:
        # A match starts a word, though progress dots may run into it.
        return re.compile(rf"(?<![A-Za-z])(?:{self.text})", re.ASCII)


@cache
def _compiled(row: Row, runtime: Runtime | None = None) -> Pattern:
    text = row.pattern.replace(" ?", r"\s*").replace(" ", r"\s+")
    text = text.replace("#", r"\d{1,15}").replace("~", r"(?:\d{1,15}(?:[.,]\d{1,20})?|-?nan(?:\(ind\))?|inf)")
    return Pattern(row, text, None if row.generic else runtime)


def _rows(*rows: tuple[str, str], generic: bool = False, starts: bool = False, before: str = "") -> list[Pattern]:
    return [_compiled(Row(kind, before + text, starts=starts, generic=generic)) for kind, text in rows]


_SLOT = r"slot [\w()]+: ?id (?P<slot>#) ?\| ?task (?P<task>-?#) ?\| ?"
_FIELDS = r" ?\|.*?\b(?:id_slot|slot_id)=(?P<slot>#)"  # builds of 2024, and ik_llama.cpp
_OLD = r"(?:INFO|WARN|VERB) \[ ?\w+\] "
_TIME = r" ?= ?(?P<ms>~) ms / ?(?P<tokens>#) (?:tokens|runs) ?\( ?~ ms per token, ?(?P<rate>~) tokens per second\)"
_DRAFTS = r"draft acceptance(?: rate)? = ~ \( ?(?P<accepted>#) accepted / ?(?P<drafted>#) generated\)"
_CONTEXT = r"llama_(?:context|new_context_with_model|init_from_model): "
_INFO = r"(?:print_info|llm_load_print_meta): "
_BUFFER = r"(?P<device>[A-Za-z][\w\[\].:-]{0,40}) "
_SIZE = r" ?= ?(?P<size>~) (?P<unit>[MG]i?B)"
_TASK_ERROR = r"task id = (?P<ended>#), error: "
_NAME = r"[^|\"]{1,80}?"

# fmt: off
# Lines about one slot, after its "id N | task N |".
_SLOT_LINES = _rows(
    ("prompt_timing", r"prompt eval time" + _TIME),
    ("decode_timing", r"eval time" + _TIME),
    ("drafts", _DRAFTS),
    ("release", r"stop processing: n_(?:past|tokens) = (?P<depth>#), truncated = (?P<truncated>\d)"),
    ("launch", r"processing task"),
    ("new_prompt", r"new prompt, n_ctx_slot = (?P<context>#), n_keep = -?#, [\w.]+tokens = (?P<tokens>#)"),
    ("position", r"(?:(?:cached )?n_tokens = #, memory_seq_rm|kv cache rm) \[(?P<position>#), end\)"),
    ("prefill_progress", r"prompt processing, n_tokens = ?(?P<tokens>#), progress = (?P<progress>~), t = ?(?P<seconds>~) s"),
    ("decode_progress", r"n_(?:decoded|gen) = ?(?P<tokens>#), tg = ?(?P<rate>~) t/s"),
    ("chosen", r"selected slot by LCP similarity, (?:f_)?sim_best = (?P<similarity>~)"),
    ("chosen", r"selected slot by (?:LCS|lcs|lcp) similarity, (?:max_)?lc[sp]_len = (?P<tokens>#),"),
    ("chosen", r"selected slot by (?:LRU|lru)"),
    ("compared", r"- checking sim = ~ \((?P<tokens>#)/#\)"),
    ("common_prefix", r"n_past = (?P<tokens>#), (?:slot.prompt.tokens|cache_tokens).size\(\) = #"),
    ("forced", r"forcing full prompt re-processing"),
    ("overflow", r"(?P<truncated>input truncated), n_ctx = #"),
    ("overflow", r"slot (?P<shifted>context shift), n_keep = #"),
    ("saves_idle_slots", r"saving idle slot to prompt cache"),
    ("timing_header", r"$"),
    before=_SLOT,
)

_REQUEST_LINES = _rows(
    ("prompt_timing", _OLD + r"prompt eval time" + _TIME + f"(?:{_FIELDS})?"),
    ("decode_timing", _OLD + r"generation eval time" + _TIME + f"(?:{_FIELDS})?"),
    ("release", _OLD + r"slot released" + _FIELDS + r".*?n_past=(?P<depth>#).*?truncated=(?P<truncated>true|false)"),
    ("launch", _OLD + r"slot is processing task" + _FIELDS),
    ("position", _OLD + r"kv cache rm \[p\d, end\)" + _FIELDS + r".*?\bp\d=(?P<position>#)"),
    ("overflow", _OLD + r"(?:slot (?P<shifted>context shift)|(?P<truncated>input truncated))"),
    ("launch", r"slot (?P<slot>#) is processing \[task id: #\]"),
    ("position", r"slot (?P<slot>#) : kv cache rm - \[(?P<position>#), end\)"),
    ("release", r"slot (?P<slot>#) released \((?P<depth>#) tokens in cache\)"),
    # A whole context's totals, from llama-cli and the programs that embed llama.cpp.
    ("prompt_timing", r"(?P<totals>llama_print_timings|\w+_perf(?:_context)?_print): prompt eval time" + _TIME),
    ("decode_timing", r"(?P<totals>llama_print_timings|\w+_perf(?:_context)?_print): eval time" + _TIME),
    ("prompt_timing", r"prompt eval time" + _TIME),
    ("decode_timing", r"(?:generation )?eval time" + _TIME),
    ("speeds", r"\[ Prompt: (?P<prefill_rate>~) t/s \| Generation: (?P<decode_rate>~) t/s \]"),  # llama-cli
    ("drafts", _DRAFTS),
    ("image", r"image (?:(?P<encoded>slice encoded)|processed) in (?P<ms>#) ms"),
    ("idle", r"all slots are idle"),
    ("cache_swap", r"prompt cache update took (?P<ms>~) ms"),
    ("unsaved", r"prompt state size (?P<size>~) MiB exceeds cache size limit ~ MiB"),
    ("dropped_chat", r"removing oldest entry|purging (?P<purged>slot) # with # tokens"),
    ("prompt_cache", r"cache state: # prompts, (?P<size>~) MiB"),
    ("overflow", rf"(?:{_TASK_ERROR})?(?:the )?request (?:\((?P<tokens>#) tokens\) )?(?P<refused>exceeds) the available context size"),
    ("overflow", rf"(?:{_TASK_ERROR})?(?P<failed>Context size has been exceeded|failed to decode the batch(?:: KV cache is full|, n_batch = \d,))"),
    ("overflow", r"(?P<refused>Cannot) truncate prompt with n_keep \((?P<tokens>#)\) >= n_ctx \(#\)"),
    ("overflow", rf"(?:{_TASK_ERROR}|error: )(?P<failed>context shift is disabled)"),
    ("overflow", r"(?P<crowded>failed to find free space in the KV cache)"),
    ("overflow", rf"(?:{_TASK_ERROR})?input \((?P<tokens>#) tokens\) is (?P<refused>larger) than the max context size"),
    ("too_large", rf"{_TASK_ERROR}input (?:\((?P<tokens>#) tokens\) )?is too large to process(?:.*?batch size: (?P<batch>#)\))?"),
    ("cancel", r"cancel task, id_task = (?P<ended>#)\b"),
    ("pooling", r"(?:pooling_type is \[-?#\], but \[|print_info: pooling type ?= )(?P<type>#)\b"),
)

# Lines that a process prints before or as it starts to load. Such a line after a load means a new start.
_START_LINES = _rows(
    ("build", r"(?:build:|build_info:|main: build =|print_info: build) (?P<build>b?#(?:-\w{5,12}| \(\w{5,12}\)))"),
    ("build", _OLD + r"build info ?\|.*?build=(?P<build>#)"),
    ("threads", r"system_info: n_threads = (?P<threads>#) (?:\(n_threads_batch = -?#\) )?/ (?P<cpus>#) \|(?P<features>[\w\s|=:,.-]*)"),
    ("threads", _OLD + r"system info ?\|.*?n_threads=(?P<threads>#)\b(?:.*?total_threads=(?P<cpus>#)\b)?"),
    ("verbosity", r"verbosity = (?P<level>#) \(adjust with"),
    ("debug_line", r"start_loop: waiting for new tasks"),
    ("debug_build", r"warning: (?:debug build|asserts enabled), performance may be affected"),
    ("device_list", r"device_info:"),
    ("device", rf"- (?P<id>[A-Za-z]+\d{{0,2}}) ?: (?P<name>{_NAME}) \((?P<total>#) MiB, (?P<free>#) MiB free\)"),
    ("backend", r"ggml_(?:cuda_init|init_cublas): found (?P<count>#) (?P<id>CUDA|ROCm|MUSA) devices"),
    ("backend", r"ggml_vulkan: Found (?P<count>#) (?P<id>Vulkan) devices"),
    ("no_gpu", r"failed to initialize (?:CUDA|ROCm): (?P<problem>[\w\s/,.-]{1,80})"),
    ("no_gpu", r"(?P<problem>ggml_vulkan: No devices found)"),
    ("no_gpu", r"warning: (?P<problem>no usable GPU found|not compiled with GPU offload support)"),
    ("no_gpu", r"load_backend: (?P<problem>failed to load) \S*ggml-(?P<library>cuda|hip|vulkan|sycl)\.\w+(?:: [\w.]+: cannot open)?"),
    ("load_failed", r"error: (?:(?:invalid|unknown) argument: (?:--?[A-Za-z][\w-]{0,40}|\S{1,200}\.gguf)|--model is required)"),
    ("load_failed", r'error while handling (?:argument|environment variable) "[\w-]{1,60}"(?:: [\w\s.,-]{1,120})?'),
    ("load_failed", r"llama[-_]server: error while loading shared libraries: [\w.+-]{1,60}"),
    ("loading", r"load_model: loading model '(?P<path>.{1,400})'"),
    starts=True,
)

_LOAD_LINES = _rows(
    ("banner", r"build : (?P<build>b#-\w{5,12}) ?$"),  # llama-cli's, once it has loaded
    ("banner", r"model : (?P<path>\S.{0,400}\.gguf) ?$"),
    ("thread_pool", r"llama threadpool init, n_threads = (?P<threads>#)\b"),
    ("draft_model", r"loading draft model|creating MTP draft context"),
    ("vocabulary_only", r"vocab only - skipping tensors"),
    ("download", r"(?:common|llama)_download_\w+: (?:trying to download|downloading|download(?:ed)? from)"),
    ("fit_begins", r"fitting params to device memory"),
    ("fit_ends", r"(?:successfully fit|failed to fit|fitting) params to free (?:device )?memory"),
    ("fit_layers", rf"fit_impl: - (?P<id>\w+) \({_NAME}\): (?P<layers>#) layers(?: \( ?(?P<overflowing>#) overflowing\))?, "),
    ("fit_memory", r"memory_breakdown_print: \| - (?P<id>\w+)(?: \([^|]{1,80}\))? ?\| ?(?:# = (?P<free>#) \+ \( ?)?# = (?P<model>#) \+ (?P<context>#) \+ #"),
    ("fit_unchanged", r"fit_impl: [\w\s>=.,]{0,100}no changes needed"),
    ("layer_on_cpu", r"layer # is assigned to device CPU but [\w\s()]{1,60} is assigned to device (?!CPU|BLAS)\w+"),
    ("vision_device", r"clip_\w+: CLIP using (?P<id>\w+) backend"),
    ("fit_context", r"context size reduced from (?P<wanted>#) to #"),
    ("no_device", r"no devices with dedicated memory found"),
    ("metadata", r"loaded meta data with # key-value pairs and # tensors from (?P<path>.{1,400}?) \(version"),
    ("device_in_use", rf"using device (?P<id>\w+) \((?P<name>{_NAME})\)(?: \((?:unknown id|[\w:.]+)\))? - (?P<free>#) MiB free"),
    ("gpu_name", rf"Device (?P<number>#): (?P<name>{_NAME}), (?:compute capability|gfx)(?:.{{0,60}}, VRAM: (?P<total>#) MiB)?"),
    ("gpu_name", rf"ggml_vulkan: (?P<number>#) = (?P<name>{_NAME}) \|"),
    ("gpu_name", r"ggml_metal\w*: (?:GPU name:|picking default device:) (?:MTL# \()?(?P<name>[\w\s]{1,40})"),
    ("model_size", _INFO + r"(?:file|model) size" + _SIZE + r" \((?P<bits>~) BPW\)"),
    ("model_text", _INFO + r"(?P<key>file type|model ftype|general\.name|arch) ?= (?P<text>[\w\s.,()+-]{1,60})"),
    ("model_number", _INFO + r"(?P<key>n_ctx_train|n_layer|n_layer_all|n_expert|n_expert_used) ?= (?P<number>#)\b"),
    ("model_width", _INFO + r"(?P<key>n_embd|n_ff|n_ff_exp|n_layer_dense_lead) ?= (?P<number>#)\b"),
    ("model_width", r"llama_model_loader: - kv #: [\w-]{1,40}\.(?P<key>expert_feed_forward_length) u# = (?P<number>#)\b"),
    ("model_parameters", _INFO + r"model params ?= (?P<number>~) (?P<unit>[KMBT])\b"),
    ("offloaded", r"offloaded (?P<on_gpu>#)/(?P<layers>#) layers to GPU"),
    ("experts_on_cpu", r"tensor overrides to CPU are used|_exps\S* (?:\([^)]*\) )?buffer type overridd?en to (?:CPU|\w+_Host)"),
    ("buffer", _BUFFER + r"(?P<use>model|KV|RS|compute) buffer size" + _SIZE),
    ("buffer", r"llm_load_tensors: (?P<device>[A-Za-z][^=|\"]{0,60}?) buffer size" + _SIZE),
    ("context", _CONTEXT + r"(?P<key>n_ctx|n_ctx_seq|n_ctx_per_seq|n_batch|n_ubatch|n_seq_max) ?= (?P<number>#)\b"),
    ("flash_attention", _CONTEXT + r"flash_attn ?= (?P<state>\d|auto|enabled|disabled)"),
    ("flash_attention_settled", r"Flash Attention (?:was auto|not supported), set to (?P<state>enabled|disabled)"),
    ("flash_attention_settled", r"resolve_fused_ops: Flash Attention (?P<state>enabled)"),
    ("no_attention_kernel", r"no FlashAttention vector kernel compiled for K/V types (?P<k>\w+)-(?P<v>\w+)"),
    ("kv_cache", r"(?:KV self )?size" + _SIZE + r".{0,60}?, K \((?P<k>\w+)\): ?~ [MG]i?B, V \((?P<v>\w+)\)"),
    ("kv_offload", r"kv_size = #, offload = (?P<state>\d)"),
    ("splits", r"(?:llama_\w+|sched_reserve): graph (?:splits(?: \(measure\))? ?[=:]|\(pp [^:]*: nodes = # / #, splits =) (?P<splits>#)\b"),
    ("splits", r"sched_reserve: graph: nodes = #(?: / #)?, splits = (?P<splits>#)\b"),
    ("slots", r"initializing(?: slots)?, n_slots = (?P<slots>#)\b(?:, n_ctx_slot = (?P<context>#)\b)?"),
    ("slots", r"new slot(?:,| \|.*?)? n_ctx(?:_slot)? ?= ?(?P<context>#)\b"),
    ("cache_ram", r"prompt cache is enabled, size limit: (?P<size>#) MiB"),
    ("cache_ram", r"prompt cache is disabled"),
    ("ready", rf"(?:(?:main|srv [\w()]+): |{_OLD})model loaded"),
    ("listening", r"(?:main|srv [\w()]+): (?:server is )?listening on https?://\S+:(?P<port>#)\b"),
    ("waking", r"server is exiting sleeping state"),
    ("exiting", r"cleaning up before exit|exit command received|Received second interrupt"),
)

_DRIVER = (
    r"no kernel image is available|driver version is insufficient|PTX was compiled with an unsupported toolchain"
    r"|device kernel image is invalid|invalid device function|forward compatibility was attempted"
    r"|unsupported display driver / cuda driver combination|has no device code compatible with|hipErrorNoBinaryForGpu"
    r"|Driver/library version mismatch|Cannot read \S*TensileLibrary(?:.{0,60}arch ?: gfx\w+)?"
    r"|unsatisfied condition: cuda"
)
_LOST = (
    r"ErrorDeviceLost|DeviceLostError|ERROR_DEVICE_LOST|unspecified launch failure|uncorrectable ECC error"
    r"|the launch timed out|GPU Hang|kIO(?:GPU|Accel)CommandBufferCallbackError(?:SubmissionsIgnored|Hang)|GPU has fallen off the bus|GPU is lost"
)
_NO_MEMORY = (
    r"out of memory|OUT_OF_(?:DEVICE_|HOST_)?MEMORY|ErrorOutOf(?:Device|Host)Memory|bad_alloc|STATUS_ALLOC_FAILED"
)
_DAMAGED = (
    r"not within the file bounds|invalid magic|failed to load GGUF split|invalid split (?:count|file)"
    r"|unexpectedly reached end of file|gguf_\w+: failed to read (?:magic|header|key-value pairs|tensor info)"
)

# What the text of any error says about its cause.
_CAUSES = {"driver_mismatch": _DRIVER, "gpu_error": _LOST, "out_of_memory": _NO_MEMORY, "damaged_model": _DAMAGED}
CAUSES = {kind: _compiled(Row(kind, text)).regex for kind, text in _CAUSES.items()}

_ERROR_LINES = _rows(
    ("recovered", r"[Ff]ailed to allocate (?:~ MiB of )?pinned memory|failed to mlock|retrying without pipeline parallelism"),
    ("allocation_failed", r"allocating ~ MiB on device #: \w+ failed: out of memory"),
    ("allocation_failed", r"ggml_vulkan: Device memory allocation of size # failed"),
    ("allocation_failed", r"(?:ggml|alloc|llama|graph)_\w+: (?:error: )?(?:failed|unable) to allocate [\w\s]{0,30}buffers?(?: for kv cache)?"),
    ("allocation_failed", r"insufficient memory \(attempted to allocate ?~ MB\)|can't (?:malloc|allocate) # Bytes"),
    ("out_of_memory", r"Insufficient Memory \(#:kIO(?:GPU|Accel)CommandBufferCallbackErrorOutOfMemory\)"),
    ("allocation_failed", r"backend failed with error: # \(UR_RESULT_ERROR_OUT_OF_\w+_MEMORY\)"),
    ("crash", r"Exception caught at file:\S*ggml-sycl\S* line:#"),
    ("load_error", r"(?P<unknown_type>tensor '[\w.]{1,80}' (?:has invalid ggml type #|of type # \([\w\s]{1,40}REMOVED))"),
    ("load_error", r"error loading model: (?P<error>[^\"{]{1,160})"),
    ("load_error", r"(?P<error>gguf_\w+: (?:invalid magic|failed to read [\w\s-]{1,30}|failed to open GGUF file))"),
    ("load_error", r"(?P<error>(?:V cache quantization|quantized V cache) requires flash_attn|couldn't bind (?:HTTP|to) server socket)"),
    ("load_failed", r"failed to load (?P<part>draft|multimodal) model, '.{1,400}'"),
    ("load_failed", r"exiting due to (?:model loading|HTTP server) error|load_model\]?:? (?:failed|unable) to load model"),
    ("load_failed", r"init_from_\w*params: (?:error: )?failed to (?:load model|create context)"),
    ("crash", r"(?:GGML|LLAMA)_ASSERT[(:][^\"]{0,120}|llama.cpp abort:#: [\w\s]{1,60}"),
    ("crash", r"(?:ggml|llama|server)[\w-]*\.(?:cu|cuh|cpp|c|m):#: (?:(?:CUDA|ROCm|SYCL|MUSA) error|fatal error)"),
    # An abort names its source file, and a compiler's message a column too.
    ("crash", r"(?<=[/\\])ggml[/\\]src[/\\][\w/\\.-]{1,80}\.(?:cu|cuh|cpp|c|h|m):#: [^\"]{1,120}"),
    ("crash", r"[\w-]{1,60}\.cuh?:#: fatal error"),
)

_GENERIC_LINES = _rows(
    ("crash", r"(?:CUDA|ROCm|MUSA|SYCL) error: [\w\s/,.-]{1,80}"),
    ("crash", r"terminate called after throwing an instance of '[\w:]{1,60}'|libc\+\+abi: terminating[\w\s:]{0,90}"),
    ("crash", r"SIG(?:SEGV|ABRT|ILL|BUS): [a-z]+(?: [a-z]+)?|Memory access fault by GPU"),
    ("crash", r"(?:Segmentation fault|Illegal instruction|Bus error|Abort trap|Floating point exception)(?=:| \(| ?$|\s\s)"),
    ("crash", r"(?:Aborted|Killed)(?= \(core dumped\)| ?$|\s\s|: \d)|(?:segmentation fault|abort|killed)(?=\s\s| \(core)"),
    ("crash", r"(?:[A-Za-z]+ ){1,3}\(core dumped\)|Exception 0xc#\w* 0x|signal arrived during (?:external code|cgo) execution"),
    ("crash", r"aborting with error ?: HSA_STATUS_\w{1,60}"),
    ("backtrace", r"ggml_print_backtrace|ggml_abort(?= ?[(+])"),
    ("unit_died", r"Main process exited, code=(?:killed|dumped), status=#/(?P<signal>[A-Z]+)"),
    ("container_exits", r"(?P<service>[\w.-]{1,80}) exited with code (?P<status>#)\b"),
    ("killed_for_memory", r"[Oo]ut of memory: Killed process # \(llama[\w-]*\)|killed by the OOM killer|result 'oom-kill'"),
    ("cause", rf"(?:{_DRIVER}|{_LOST})\b"),
    ("cause", r"what\(\): [\w\s:]{1,80}"),
    ("task_error", r"send_error: task id = (?P<ended>#), error:"),
    generic=True,
)

# Lines that print a prompt, a reply or a field of a request as it is, over any number of lines.
_TEXT_LINES = _rows(
    ("grammar_echo", r"error parsing grammar: "),
    ("name_echo", r"unable to match sampler by (?:name|char) '(?![^']*')"),
    ("text_begins", r"unable to match sampler by "),
    ("text_begins", r"Parsing (?:chat message|input with format|PEG input)|[Ff]ormatted[\s_:-].{0,9}(?:chat|prompt)|Accumulated # token"),
    ("text_begins", r"(?:example_format|chat_template|chat_example)\s*[:=]|(?:old|new): \.\.\. "),
)
# fmt: on

# Where the line that ends such text is known, nothing up to it is believed.
ECHO_ENDS = {"grammar_echo": b"failed to parse grammar", "name_echo": b"'"}

# Any other line of llama.cpp's, which shows whose log this is and that quoted text has ended.
OTHER = _compiled(
    Row("other", r"(?:srv|slot|que|res|cmn) [\w()]+: |(?:llama|llm|ggml)[_-][\w.-]+:|" + _OLD + r".*\| ?tid=")
)


def all_patterns() -> list[Pattern]:
    added = [_compiled(row, runtime) for runtime in RUNTIMES.values() for row in runtime.log_rows]
    patterns = [*_TEXT_LINES, *_SLOT_LINES, *_REQUEST_LINES, *added, *_START_LINES, *_LOAD_LINES, *_ERROR_LINES]
    return [*sorted([*patterns, *_GENERIC_LINES], key=lambda pattern: pattern.row.generic), OTHER]
