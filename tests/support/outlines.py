"""GGUFs with the tensors of real models and no weights: the files are sparse, and llama.cpp can only size them."""

import math

import gguf
import numpy as np

Q4_K, F32 = gguf.GGMLQuantizationType.Q4_K, gguf.GGMLQuantizationType.F32
LLAMA_8B = {"layers": 32, "width": 4096, "hidden": 14336, "vocabulary": 128256}
# 46 GiB, of which each token reads a thirteenth.
LARGE_MOE = {"layers": 48, "width": 2048, "hidden": 768, "vocabulary": 151936, "experts": 382, "used": 8}


def write_outline(path, layers, width, hidden, vocabulary, experts=0, used=0, more=None):
    """`more` has further tensors' dimensions, by name."""
    writer = gguf.GGUFWriter(path, "qwen3moe" if experts else "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_block_count(layers)
    writer.add_context_length(131072)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(width // 128)
    writer.add_head_count_kv(width // 512)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(vocabulary)
    writer.add_expert_count(experts)
    writer.add_expert_used_count(used)
    writer.add_expert_feed_forward_length(hidden)
    block = {"attn_q": (width, width), "attn_output": (width, width)}
    block |= dict.fromkeys(("attn_k", "attn_v"), (width, width // 4))
    suffix, count = ("_exps", (experts,)) if experts else ("", ())
    block |= {f"ffn_{name}{suffix}": (width, hidden, *count) for name in ("up", "gate")}
    block[f"ffn_down{suffix}"] = (hidden, width, *count)
    block |= dict.fromkeys(("attn_norm", "ffn_norm"), (width,))
    block |= {"ffn_gate_inp": (width, experts), "attn_q_norm": (128,), "attn_k_norm": (128,)} if experts else {}
    tensors = dict.fromkeys(("token_embd", "output"), (width, vocabulary)) | {"output_norm": (width,)} | (more or {})
    tensors |= {f"blk.{layer}.{name}": sizes for layer in range(layers) for name, sizes in block.items()}
    total = 0
    for name, sizes in tensors.items():
        kind = Q4_K if len(sizes) > 1 else F32
        shape = gguf.quant_shape_to_byte_shape(sizes[::-1], kind)
        writer.add_tensor_info(f"{name}.weight", shape, np.dtype(np.uint8), math.prod(shape), kind)
        total += math.prod(shape) + 32
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("ab") as file:
        file.truncate(file.tell() + total)
    return path
