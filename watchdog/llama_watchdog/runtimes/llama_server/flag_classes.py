"""Every flag and variable of llama-server, classed by what a trial may take over and by who may see its value.

What is not listed is passed to no trial, and its value is hidden. A test holds the list against each build's --help.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple


class Effect(Enum):
    SPEED = auto()  # it bears on speed or memory, and at most reads files
    NONE = auto()  # a timed request does not notice it
    OUTWARD = auto()  # it writes a file, opens a port or a route, or changes how the server is reached


class Privacy(Enum):
    PUBLIC = auto()  # a number or a choice
    MODEL = auto()  # a model's path or name. Only its last part is shared
    PLACE = auto()  # a path or an address. Only the owner sees it
    TEXT = auto()  # it may be a prompt, so it is shown only in a form that is known to be none
    SECRET = auto()


class FlagClass(NamedTuple):
    effect: Effect
    privacy: Privacy
    takes_value: bool = False


UNKNOWN = FlagClass(Effect.OUTWARD, Privacy.TEXT)
# Such a value is hidden even if it looks like a number or a flag.
_UNKNOWN_SECRET = FlagClass(Effect.OUTWARD, Privacy.SECRET, takes_value=True)
_NAMES_A_SECRET = re.compile(r"--(?!no-)(.*-)?(key|token|secret|password|code)")

# `=` ends a flag that always takes a value. A name in capitals is a variable, and `_` stands for `LLAMA_ARG_`.
_TABLE = {
    (Effect.SPEED, Privacy.PUBLIC): """
        -t= --threads= _THREADS  -tb= --threads-batch=  --threads-http= _THREADS_HTTP  --numa= _NUMA
        -C= --cpu-mask=  -Cr= --cpu-range=  --cpu-strict=  --prio=  --poll=
        -Cb= --cpu-mask-batch=  -Crb= --cpu-range-batch=  --cpu-strict-batch=  --prio-batch=  --poll-batch=
        -c= --ctx-size= _CTX_SIZE  -b= --batch-size= _BATCH  -ub= --ubatch-size= _UBATCH  -np= --parallel= _N_PARALLEL
        -fa --flash-attn _FLASH_ATTN  --perf --no-perf _PERF _NO_PERF  --warmup --no-warmup  --check-tensors
        -cb --cont-batching -nocb --no-cont-batching _CONT_BATCHING _NO_CONT_BATCHING
        --offline _OFFLINE LLAMA_OFFLINE  --jinja --no-jinja _JINJA

        --rope-scaling= _ROPE_SCALING_TYPE  --rope-scale= _ROPE_SCALE  --rope-freq-base= _ROPE_FREQ_BASE
        --rope-freq-scale= _ROPE_FREQ_SCALE  --yarn-orig-ctx= _YARN_ORIG_CTX  --yarn-ext-factor= _YARN_EXT_FACTOR
        --yarn-attn-factor= _YARN_ATTN_FACTOR  --yarn-beta-slow= _YARN_BETA_SLOW  --yarn-beta-fast= _YARN_BETA_FAST

        -ctk= --cache-type-k= _CACHE_TYPE_K  -ctv= --cache-type-v= _CACHE_TYPE_V  --swa-full _SWA_FULL  --keep=
        -kvo --kv-offload -nkvo --no-kv-offload _KV_OFFLOAD _NO_KV_OFFLOAD  -dt= --defrag-thold= _DEFRAG_THOLD
        -kvu --kv-unified -no-kvu --no-kv-unified _KV_UNIFIED _KV_SPLIT  --kv-unified-per-slot= _KV_UNIFIED_PER_SLOT
        -ctxcp= --ctx-checkpoints= --swa-checkpoints= _CTX_CHECKPOINTS _SWA_CHECKPOINTS
        -cms= --checkpoint-min-step= _CHECKPOINT_MIN_SPACING_NT
        -cpent= --checkpoint-every-n-tokens= _CHECKPOINT_EVERY_NT
        -cram= --cache-ram= _CACHE_RAM  --cache-idle-slots --no-cache-idle-slots _CACHE_IDLE_SLOTS
        --cache-prompt --no-cache-prompt _CACHE_PROMPT  --cache-reuse= _CACHE_REUSE  -sps= --slot-prompt-similarity=
        --context-shift --no-context-shift _CONTEXT_SHIFT _NO_CONTEXT_SHIFT

        --repack -nr --no-repack _REPACK _NO_REPACK  --no-host _NO_HOST  --op-offload --no-op-offload
        -lm= --load-mode= _LOAD_MODE  -lzm= --lazy-mode= _LAZY_MODE  --mlock _MLOCK  --mmap --no-mmap _MMAP _NO_MMAP
        -dio --direct-io -ndio --no-direct-io _DIO  -dev= --device= _DEVICE  -ot= --override-tensor= _OVERRIDE_TENSOR
        -cmoe --cpu-moe _CPU_MOE  -ncmoe= --n-cpu-moe= _N_CPU_MOE  -ncffn= --n-cpu-ffn= _N_CPU_FFN
        --moe-cache-mib= _MOE_CACHE_MIB  --moe-cache-cpu-share= _MOE_CACHE_CPU_SHARE
        -ngl= --gpu-layers= --n-gpu-layers= _N_GPU_LAYERS  -sm= --split-mode= _SPLIT_MODE
        -ts= --tensor-split= _TENSOR_SPLIT  -mg= --main-gpu= _MAIN_GPU
        -fit= --fit= _FIT  -fitt= --fit-target= _FIT_TARGET  -fitc= --fit-ctx= _FIT_CTX
        -hf= -hfr= --hf-repo= _HF_REPO  --control-vector-layer-range=  --lora-init-without-apply

        --mmproj-auto --no-mmproj --no-mmproj-auto _MMPROJ_AUTO _NO_MMPROJ  -mmdev= --mmproj-device= MTMD_BACKEND_DEVICE
        --mmproj-offload --no-mmproj-offload _MMPROJ_OFFLOAD _NO_MMPROJ_OFFLOAD  --image-min-tokens= _IMAGE_MIN_TOKENS
        --image-max-tokens= _IMAGE_MAX_TOKENS  --mtmd-batch-max-tokens= _MTMD_BATCH_MAX_TOKENS

        --samplers=  --sampler-seq= --sampling-seq=  -s= --seed=  --temp= --temperature= _TEMPERATURE
        --top-k= _TOP_K  --top-p= _TOP_P  --min-p= _MIN_P  --top-nsigma= --top-n-sigma=  --typical= --typical-p=
        --xtc-probability=  --xtc-threshold=  --repeat-last-n=  --repeat-penalty= _REPEAT_PENALTY
        --presence-penalty= _PRESENCE_PENALTY  --frequency-penalty= _FREQUENCY_PENALTY
        --dry-multiplier=  --dry-base=  --dry-allowed-length=  --dry-penalty-last-n=  --adaptive-target=
        --adaptive-decay=  --dynatemp-range=  --dynatemp-exp=  --mirostat=  --mirostat-lr=  --mirostat-ent=
        -bs --backend-sampling _BACKEND_SAMPLING

        --spec-type= _SPEC_TYPE  --spec-default  -cd= --ctx-size-draft= _CTX_SIZE_DRAFT
        --spec-draft-hf= -hfd= -hfrd= --hf-repo-draft= _SPEC_DRAFT_HF_REPO _HFD_REPO
        --spec-draft-type-k= -ctkd= --cache-type-k-draft= _SPEC_DRAFT_CACHE_TYPE_K _CACHE_TYPE_K_DRAFT
        --spec-draft-type-v= -ctvd= --cache-type-v-draft= _SPEC_DRAFT_CACHE_TYPE_V _CACHE_TYPE_V_DRAFT
        --spec-draft-threads= -td= --threads-draft=  --spec-draft-threads-batch= -tbd= --threads-batch-draft=
        --spec-draft-cpu-mask= -Cd= --cpu-mask-draft=  --spec-draft-cpu-range= -Crd= --cpu-range-draft=
        --spec-draft-cpu-strict= --cpu-strict-draft=  --spec-draft-prio= --prio-draft=  --spec-draft-poll= --poll-draft=
        --spec-draft-cpu-mask-batch= -Cbd= --cpu-mask-batch-draft=
        --spec-draft-cpu-strict-batch= --cpu-strict-batch-draft=
        --spec-draft-prio-batch= --prio-batch-draft=  --spec-draft-poll-batch= --poll-batch-draft=
        --spec-draft-override-tensor= -otd= --override-tensor-draft=  --spec-draft-device= -devd= --device-draft=
        --spec-draft-cpu-moe -cmoed --cpu-moe-draft _SPEC_DRAFT_CPU_MOE _CPU_MOE_DRAFT
        --spec-draft-n-cpu-moe= --spec-draft-ncmoe= -ncmoed= --n-cpu-moe-draft= _SPEC_DRAFT_N_CPU_MOE _N_CPU_MOE_DRAFT
        --spec-draft-ngl= -ngld= --gpu-layers-draft= --n-gpu-layers-draft= _N_GPU_LAYERS_DRAFT
        --spec-draft-n-max= --draft= --draft-n= --draft-max= _SPEC_DRAFT_N_MAX _DRAFT_MAX
        --spec-draft-n-min= --draft-min= --draft-n-min= _SPEC_DRAFT_N_MIN _DRAFT_MIN
        --spec-draft-n-ubatch= _SPEC_DRAFT_N_UBATCH  --spec-draft-sampling= _SPEC_DRAFT_SAMPLING
        --spec-draft-p-split= --draft-p-split= _SPEC_DRAFT_P_SPLIT
        --spec-draft-p-min= --draft-p-min= _SPEC_DRAFT_P_MIN _DRAFT_P_MIN
        --spec-draft-backend-sampling --no-spec-draft-backend-sampling _SPEC_DRAFT_BACKEND_SAMPLING
        --spec-synth-len= _SPEC_SYNTH_LEN  --spec-synth-rates= _SPEC_SYNTH_RATES
        --spec-ngram-mod-n-min=  --spec-ngram-mod-n-max=  --spec-ngram-mod-n-match=
        --spec-ngram-size-n=  --spec-ngram-size-m=  --spec-ngram-min-hits=
        --spec-ngram-simple-size-n=  --spec-ngram-simple-size-m=  --spec-ngram-simple-min-hits=
        --spec-ngram-map-k-size-n=  --spec-ngram-map-k-size-m=  --spec-ngram-map-k-min-hits=
        --spec-ngram-map-k4v-size-n=  --spec-ngram-map-k4v-size-m=  --spec-ngram-map-k4v-min-hits=
    """,
    (Effect.SPEED, Privacy.MODEL): """
        -m= --model= _MODEL  --ple= --shard= _SHARD  -hff= --hf-file= _HF_FILE  -mm= --mmproj= _MMPROJ
        --spec-draft-model= -md= --model-draft= _SPEC_DRAFT_MODEL _MODEL_DRAFT  -lcs= --lookup-cache-static=
        --lora=  --lora-scaled=  --control-vector=  --control-vector-scaled=
    """,
    (Effect.SPEED, Privacy.PLACE): """
        --rpc= _RPC  LLAMA_CACHE  PATH LD_LIBRARY_PATH LD_PRELOAD DYLD_LIBRARY_PATH GGML_BACKEND_PATH
        VK_ICD_FILENAMES VK_DRIVER_FILES RADV_PERFTEST ONEAPI_DEVICE_SELECTOR CUDA_DEVICE_ORDER OMP_PLACES OMP_PROC_BIND
        CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES
    """,
    (Effect.SPEED, Privacy.TEXT): "--override-kv=  --spec-replace=",
    (Effect.NONE, Privacy.PUBLIC): """
        -h --help --usage  --version  --license  -cl --cache-list  --completion-bash  --list-devices
        -n= --predict= --n-predict= _N_PREDICT  --ignore-eos  -l= --logit-bias=  -e --escape --no-escape
        -sp --special  --spm-infill  -to= --timeout= _TIMEOUT  --sse-ping-interval= _SSE_PING_INTERVAL
        --pooling= _POOLING  --embd-normalize=  --embedding --embeddings _EMBEDDINGS  --rerank --reranking _RERANKING
        --video-fps= _VIDEO_FPS  --video-timestamp-interval= _VIDEO_TIMESTAMP_INTERVAL  --tts-use-guide-tokens
        --reasoning-format= _THINK  -rea= --reasoning= _REASONING  --reasoning-effort= _REASONING_EFFORT
        --reasoning-budget= _THINK_BUDGET  --reasoning-preserve --no-reasoning-preserve _REASONING_PRESERVE
        --skip-chat-parsing --no-skip-chat-parsing _SKIP_CHAT_PARSING
        --prefill-assistant --no-prefill-assistant _PREFILL_ASSISTANT _NO_PREFILL_ASSISTANT
        --models-max= _MODELS_MAX  --models-memory-margin= _MODELS_MEMORY_MARGIN
        --models-autoload --no-models-autoload _MODELS_AUTOLOAD  -hfv= -hfrv= --hf-repo-v= _HF_REPO_V
        --ui --webui --no-ui --no-webui _UI _WEBUI _NO_WEBUI
        --metrics _ENDPOINT_METRICS  --slots --no-slots _ENDPOINT_SLOTS _NO_ENDPOINT_SLOTS

        -v --verbose --log-verbose  -lv= --verbosity= --log-verbosity= _LOG_VERBOSITY LLAMA_LOG_VERBOSITY
        --verbose-prompt  --log-disable  --log-jsonl --no-log-jsonl _LOG_JSONL
        --log-colors _LOG_COLORS LLAMA_LOG_COLORS  --log-prefix --no-log-prefix _LOG_PREFIX LLAMA_LOG_PREFIX
        --log-timestamps --no-log-timestamps _LOG_TIMESTAMPS LLAMA_LOG_TIMESTAMPS
    """,
    (Effect.NONE, Privacy.MODEL): "-a= --alias= _ALIAS  -mv= --model-vocoder=  -hffv= --hf-file-v= _HF_FILE_V",
    (Effect.NONE, Privacy.PLACE): """
        --grammar-file=  -jf= --json-schema-file=  --chat-template-file= _CHAT_TEMPLATE_FILE  --tags= _TAGS
        --ui-config-file= --webui-config-file= _UI_CONFIG_FILE _WEBUI_CONFIG_FILE  --api-key-file= _API_KEY_FILE
        --models-dir= _MODELS_DIR  --models-preset= _MODELS_PRESET  --video-ffmpeg-dir= _VIDEO_FFMPEG_DIR
        --tts-lang=  --tts-voice=
    """,
    (Effect.NONE, Privacy.TEXT): """
        --grammar=  -j= --json-schema=  -r= --reverse-prompt=  --dry-sequence-breaker=  --chat-template= _CHAT_TEMPLATE
        --chat-template-kwargs= _CHAT_TEMPLATE_KWARGS LLAMA_CHAT_TEMPLATE_KWARGS
        --reasoning-budget-message= _THINK_BUDGET_MESSAGE  --ui-config= --webui-config= _UI_CONFIG _WEBUI_CONFIG
    """,
    (Effect.NONE, Privacy.SECRET): "--api-key= LLAMA_API_KEY  -hft= --hf-token= HF_TOKEN",
    (Effect.OUTWARD, Privacy.PUBLIC): """
        --port= _PORT  --reuse-port _REUSE_PORT  --props _ENDPOINT_PROPS  --sleep-idle-seconds=  --connect _CONNECT
        --tools= _TOOLS  --allow-unauthenticated-tools _ALLOW_UNAUTHENTICATED_TOOLS
        -ag --agent -no-ag --no-agent _AGENT
        --ui-mcp-proxy --webui-mcp-proxy --no-ui-mcp-proxy --no-webui-mcp-proxy _UI_MCP_PROXY _WEBUI_MCP_PROXY
        --ui-mcp-proxy-allow-private-urls _UI_MCP_PROXY_ALLOW_PRIVATE_URLS
        --media-allow-private-urls _MEDIA_ALLOW_PRIVATE_URLS  --cors-credentials --no-cors-credentials _CORS_CREDENTIALS
        --cors-methods= _CORS_METHODS  -dr= --docker-repo= _DOCKER_REPO

        --embd-gemma-default  --embd-bge-small-en-default  --embd-e5-small-en-default  --embd-gte-small-default
        --fim-qwen-1.5b-default  --fim-qwen-3b-default  --fim-qwen-7b-default  --fim-qwen-30b-default
        --fim-qwen-7b-spec  --fim-qwen-14b-spec  --gpt-oss-20b-default  --gpt-oss-120b-default
        --vision-gemma-4b-default  --vision-gemma-12b-default
    """,
    (Effect.OUTWARD, Privacy.PLACE): """
        --host= _HOST  --api-prefix= _API_PREFIX  --path= _STATIC_PATH  --media-path=  --slot-save-path= _SLOT_SAVE_PATH
        --log-file= _LOG_FILE LLAMA_LOG_FILE  --log-prompts-dir=  -lcd= --lookup-cache-dynamic=
        -mu= --model-url= _MODEL_URL  -mmu= --mmproj-url= _MMPROJ_URL
        --ssl-key-file= _SSL_KEY_FILE  --ssl-cert-file= _SSL_CERT_FILE
        --cors-origins= _CORS_ORIGINS  --cors-headers= _CORS_HEADERS
        --tools-runtime= _TOOLS_RUNTIME  --mcp-servers-config= _MCP_SERVERS_CONFIG
    """,
    (Effect.OUTWARD, Privacy.SECRET): "--connect-code= _CONNECT_CODE  --mcp-servers-json= _MCP_SERVERS_JSON",
}

CLASSES = {
    f"LLAMA_ARG{word}" if word[0] == "_" else word.removesuffix("="): FlagClass(*key, word.endswith("="))
    for key, words in _TABLE.items()
    for word in words.split()
}

# The variables of the loader, the GPU back ends and the maths libraries, but for those that name a key or an output.
_OF_A_LIBRARY = re.compile(
    r"(?!.*(?:KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL|LOG|DUMP|DEBUG_|TRACE|OUTPUT|CAPTURE|PROFIL))"
    r"(?:GLIBC_TUNABLES|(?:LD|DYLD|NIX_LD|MALLOC|GGML|CUDA|CUBLAS|NCCL|NVIDIA_TF32|__NV|__GLX?|__VK|HIP|HIPBLASLT|HSA|ROCM"
    r"|ROCR|ROCBLAS|AMD|GPU_MAX|RADV|ACO|MESA|VK|DRI|GALLIUM|GALLIVM|LP|MTL|ONEAPI|SYCL|ZE|ZES|UR|OCL|MUSA|ASCEND|OMP|GOMP"
    r"|KMP|MKL|OPENBLAS|BLIS|VECLIB)_\w+|NIX_LD)"
)
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*(?:=.*)?", re.DOTALL)


class Option(NamedTuple):
    """A flag as it was typed, and its values. Words that follow no flag have an empty one."""

    flag: str
    values: tuple[str, ...]

    @property
    def name(self) -> str:
        return normalised(self.flag.partition("=")[0])

    @property
    def flag_class(self) -> FlagClass:
        return CLASSES.get(self.name) or (_UNKNOWN_SECRET if _NAMES_A_SECRET.fullmatch(self.name) else UNKNOWN)

    @property
    def words(self) -> tuple[str, ...]:
        return (self.flag, *self.values) if self.flag else self.values


def normalised(flag: str) -> str:
    return flag.replace("_", "-") if flag.startswith("--") else flag


def split_options(arguments: Sequence[str]) -> Iterator[Option]:
    """A flag's values reach up to the next flag. One that must have a value takes the next word, whatever it is."""
    option = Option("", ())
    for word in arguments:
        awaits_value = option.flag_class.takes_value and not option.values and "=" not in option.flag
        if awaits_value or not _FLAG.fullmatch(word):
            option = option._replace(values=(*option.values, word))
        else:
            yield from [option] if option.words else []
            option = Option(word, ())
    yield from [option] if option.words else []


def variable_class(name: str) -> FlagClass:
    return CLASSES.get(name) or (FlagClass(Effect.SPEED, Privacy.TEXT) if _OF_A_LIBRARY.fullmatch(name) else UNKNOWN)
