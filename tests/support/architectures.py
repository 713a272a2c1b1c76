"""Tiny GGUFs with random weights, one for each way in which llama.cpp sizes a cache. llama-server loads them all."""

from dataclasses import dataclass, field

import gguf
import numpy as np

WIDTH, HEADS, KV_HEADS, HEAD, HIDDEN, EXPERTS, VOCABULARY = 256, 4, 2, 64, 256, 4, 1024
INNER, STATE, GROUPS, RANK, KERNEL = 512, 64, 2, 8, 4
CONVOLVED = INNER + 2 * GROUPS * STATE


@dataclass
class Model:
    """Tensors are given by name, with their dimensions in GGUF's order."""

    architecture: str
    blocks: list
    keys: dict = field(default_factory=dict)
    outer: dict = field(default_factory=lambda: {"output": (WIDTH, VOCABULARY), **norms("output_norm")})


def norms(*names, width=WIDTH):
    return dict.fromkeys(names, (width,))


def attention(head=HEAD, kv_heads=KV_HEADS, queries=1):
    return norms("attn_norm") | {
        "attn_q": (WIDTH, HEADS * head * queries),
        "attn_k": (WIDTH, kv_heads * head),
        "attn_v": (WIDTH, kv_heads * head),
        "attn_output": (HEADS * head, WIDTH),
    }


def normed_attention(head=HEAD, **options):
    return attention(head, **options) | norms("attn_q_norm", "attn_k_norm", width=head)


def feed_forward(suffix="", *experts):
    up, down = (WIDTH, HIDDEN, *experts), (HIDDEN, WIDTH, *experts)
    return {f"ffn_gate{suffix}": up, f"ffn_up{suffix}": up, f"ffn_down{suffix}": down}


def gemma_block(head=HEAD):
    return normed_attention(head) | DENSE | AFTER


def without(table, *names):
    return {name: value for name, value in table.items() if name not in names}


def window(size):
    return {"attention.sliding_window": size}


TIED = norms("output_norm")
AFTER = norms("post_attention_norm", "post_ffw_norm")
DENSE = feed_forward() | norms("ffn_norm")
ROUTED = feed_forward("_exps", EXPERTS) | {"ffn_gate_inp": (WIDTH, EXPERTS)}
SPARSE = ROUTED | norms("ffn_norm")
MOE = {"expert_count": EXPERTS, "expert_used_count": 2, "expert_feed_forward_length": HIDDEN}
SSM = {
    "ssm.conv_kernel": KERNEL,
    "ssm.inner_size": INNER,
    "ssm.state_size": STATE,
    "ssm.time_step_rank": RANK,
    "ssm.group_count": GROUPS,
}
MAMBA2 = norms("attn_norm") | {
    "ssm_in": (WIDTH, INNER + CONVOLVED + RANK),
    "ssm_conv1d": (KERNEL, CONVOLVED),
    "ssm_conv1d.bias": (CONVOLVED,),
    "ssm_dt.bias": (RANK,),
    "ssm_a.": (1, RANK),
    "ssm_d.": (1, RANK),
    "ssm_norm": (INNER // GROUPS, GROUPS),
    "ssm_out": (INNER, WIDTH),
}
UNGROUPED = without(SSM, "ssm.group_count")
MAMBA = norms("attn_norm") | {
    "ssm_in": (WIDTH, 2 * INNER),
    "ssm_conv1d": (KERNEL, INNER),
    "ssm_conv1d.bias": (INNER,),
    "ssm_x": (INNER, RANK + 2 * STATE),
    "ssm_dt": (RANK, INNER),
    "ssm_dt.bias": (INNER,),
    "ssm_a.": (STATE, INNER),
    "ssm_d.": (INNER,),
    "ssm_out": (INNER, WIDTH),
}
JAMBA = MAMBA | DENSE | norms("ssm_dt_norm", width=RANK) | norms("ssm_b_norm", "ssm_c_norm", width=STATE)
DELTA_NET = norms("attn_norm") | {
    "attn_qkv": (WIDTH, CONVOLVED),
    "attn_gate": (WIDTH, INNER),
    "ssm_conv1d": (KERNEL, CONVOLVED),
    "ssm_dt.bias": (RANK,),
    "ssm_a.": (RANK,),
    "ssm_beta": (WIDTH, RANK),
    "ssm_alpha": (WIDTH, RANK),
    "ssm_norm": (STATE,),
    "ssm_out": (INNER, WIDTH),
}
SHORT_CONVOLUTION = norms("attn_norm") | {
    "shortconv.conv": (3, WIDTH),
    "shortconv.in_proj": (WIDTH, 3 * WIDTH),
    "shortconv.out_proj": (WIDTH, WIDTH),
}
LATENT = norms("attn_norm") | {
    "attn_q_a": (WIDTH, 64),
    "attn_q_a_norm": (64,),
    "attn_q_b": (64, HEADS * 96),
    "attn_kv_a_mqa": (WIDTH, 128 + 64),
    "attn_kv_a_norm": (128,),
    "attn_k_b": (32, 128, HEADS),
    "attn_v_b": (128, 64, HEADS),
    "attn_output": (HEADS * 64, WIDTH),
}
LATENT_KEYS = {
    "attention.head_count_kv": 1,
    "attention.key_length": 128 + 64,
    "attention.value_length": 128,
    "attention.key_length_mla": 96,
    "attention.value_length_mla": 64,
    "attention.q_lora_rank": 64,
    "attention.kv_lora_rank": 128,
    "rope.dimension_count": 64,
    "leading_dense_block_count": 1,
    "expert_shared_count": 1,
    "expert_weights_scale": 1.0,
}
GPT_OSS = norms("post_attention_norm", "attn_output.bias") | {
    "attn_q.bias": (HEADS * HEAD,),
    "attn_k.bias": (KV_HEADS * HEAD,),
    "attn_v.bias": (KV_HEADS * HEAD,),
    "attn_sinks": (HEADS,),
    "ffn_gate_inp.bias": (EXPERTS,),
    "ffn_gate_exps.bias": (HIDDEN, EXPERTS),
    "ffn_up_exps.bias": (HIDDEN, EXPERTS),
    "ffn_down_exps.bias": (WIDTH, EXPERTS),
}
GEMMA4_KEYS = {
    "attention.sliding_window_pattern": [True, True, False] * 3,
    "attention.shared_kv_layers": 3,
    "attention.key_length": 128,
    "attention.value_length": 128,
    "attention.key_length_swa": HEAD,
    "attention.value_length_swa": HEAD,
    "rope.dimension_count": 128,
    "rope.dimension_count_swa": HEAD,
    "embedding_length_per_layer_input": 0,
}
DRAFT = norms("nextn.enorm", "nextn.hnorm") | {"nextn.eh_proj": (2 * WIDTH, WIDTH)}
QWEN35_REST = feed_forward() | norms("post_attention_norm")
QWEN35_FULL = normed_attention(queries=2) | QWEN35_REST
QWEN35_KEYS = {"rope.dimension_sections": [8, 8, 16, 0], "full_attention_interval": 4, "nextn_predict_layers": 1}
NEXT_DELTA_NET = without(DELTA_NET, "ssm_beta", "ssm_alpha") | {"ssm_ba": (WIDTH, 2 * RANK)}
NEXT_REST = ROUTED | feed_forward("_shexp") | norms("post_attention_norm", "ffn_gate_inp_shexp")
GLM = attention() | norms("post_attention_norm") | ROUTED | {"exp_probs_b.bias": (EXPERTS,)}
UNNORMED = without(attention(), "attn_norm") | feed_forward()

MODELS = {
    model.architecture: model
    for model in [
        Model("llama", [attention() | DENSE] * 4, window(512)),  # llama.cpp ignores this window
        Model(
            "qwen3moe",
            [normed_attention(128) | SPARSE] * 4,
            MOE | {"attention.key_length": 128, "attention.value_length": 128},
        ),
        Model("glm4moe", [GLM, GLM, GLM | DRAFT], MOE | {"nextn_predict_layers": 1, "expert_shared_count": 0}),
        Model("gemma2", [attention() | DENSE | AFTER] * 5, {}, TIED),
        Model("gemma3", [gemma_block()] * 7, window(512), TIED),
        Model(
            "gemma4",
            [gemma_block(), gemma_block(), gemma_block(128)] * 3,
            window(512) | GEMMA4_KEYS,
            TIED | {"rope_freqs": (64,)},
        ),
        Model("gpt-oss", [attention() | ROUTED | GPT_OSS] * 5, MOE | window(128)),
        Model(
            "cohere2",
            [attention() | feed_forward()] * 5,
            window(512) | {"logit_scale": 1.0, "attention.layer_norm_epsilon": 1e-5},
            TIED,
        ),
        Model(
            "llama4",
            [attention() | SPARSE | feed_forward("_shexp")] * 5,
            MOE | {"interleave_moe_layer_step": 1},
        ),
        Model(
            "olmo2",
            [UNNORMED | AFTER | {"attn_q_norm": (WIDTH,), "attn_k_norm": (KV_HEADS * HEAD,)}] * 5,
            window(512),
        ),
        Model("deepseek2", [LATENT | DENSE, *[LATENT | SPARSE | feed_forward("_shexp")] * 2], MOE | LATENT_KEYS),
        Model("qwen35", [*[DELTA_NET | QWEN35_REST] * 3, QWEN35_FULL, QWEN35_FULL | DRAFT], SSM | QWEN35_KEYS),
        Model(
            "granitehybrid",
            [MAMBA2 | DENSE, attention() | DENSE, MAMBA2 | DENSE],
            SSM | {"attention.head_count_kv": [0, KV_HEADS, 0]},
        ),
        Model(
            "nemotron_h",
            [MAMBA2, attention(), norms("attn_norm") | {"ffn_up": (WIDTH, HIDDEN), "ffn_down": (HIDDEN, WIDTH)}],
            SSM | {"attention.head_count_kv": [0, KV_HEADS, 0], "feed_forward_length": [0, 0, HIDDEN]},
        ),
        Model(
            "lfm2",
            [SHORT_CONVOLUTION | DENSE, normed_attention() | DENSE] * 2,
            {"attention.head_count_kv": [0, KV_HEADS] * 2, "shortconv.l_cache": 3},
            norms("token_embd_norm"),
        ),
        Model("mamba", [MAMBA] * 3, UNGROUPED | {"attention.head_count": 0, "attention.head_count_kv": 0}),
        Model("jamba", [JAMBA, attention() | DENSE], UNGROUPED | {"attention.head_count_kv": [0, KV_HEADS]}),
        Model(
            "qwen3next",
            [*[NEXT_DELTA_NET | NEXT_REST] * 3, normed_attention(queries=2) | NEXT_REST],
            SSM | MOE | {"expert_shared_feed_forward_length": HIDDEN},
        ),
    ]
}


def write_architecture(path, model, tensors_per_shard=0):
    """The path of the file, or of its first shard."""
    writer = gguf.GGUFWriter(path, model.architecture, split_max_tensors=tensors_per_shard)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    _add_keys(writer, model)
    _add_tokenizer(writer)
    rng = np.random.default_rng(0)
    tensors = {"token_embd": (WIDTH, VOCABULARY)} | model.outer
    for layer, block in enumerate(model.blocks):
        tensors |= {f"blk.{layer}.{name}": dimensions for name, dimensions in block.items()}
    for name, dimensions in tensors.items():
        _add_tensor(writer, name, rng.standard_normal(dimensions[::-1], dtype=np.float32) * 0.02)
    first = writer.format_shard_names(path)[0]
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return first


def _add_keys(writer, model):
    keys = {
        "block_count": len(model.blocks),
        "context_length": 32768,
        "embedding_length": WIDTH,
        "feed_forward_length": HIDDEN,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    for name, value in (keys | model.keys).items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}[type(value)]
        add(f"{model.architecture}.{name}", value)


def _add_tokenizer(writer):
    kind = gguf.TokenType
    tokens = {"<unk>": kind.UNKNOWN, "<s>": kind.CONTROL, "</s>": kind.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kind.BYTE for byte in range(256)}
    tokens |= {f"t{number}": kind.NORMAL for number in range(VOCABULARY - len(tokens))}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * VOCABULARY)


def _add_tensor(writer, name, data):
    """A name that ends in a dot has no suffix in the file."""
    is_matrix = data.ndim > 1 and data.shape[-1] % 32 == 0 and not name.endswith((".", "bias", "norm", "gate_inp"))
    name = name.removesuffix(".") if name.endswith((".", ".bias")) else f"{name}.weight"
    kind = gguf.GGMLQuantizationType["Q8_0" if is_matrix else "F32"]
    writer.add_tensor(name, gguf.quantize(data, kind), raw_dtype=kind)
