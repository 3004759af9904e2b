#!/usr/bin/env python3
"""Writes a SmolLM2 model in llama.cpp's file format.

    to_gguf.py FOLDER FILE

FOLDER has config.json, tokenizer.json, tokenizer_config.json and model.safetensors, whose tensors are BF16. llama.cpp's
own converter needs PyTorch, which is far larger than the model.
"""

import json
import struct
import sys
from pathlib import Path
from typing import Any

ALIGNMENT = 32
# The numbers that the format gives to the types of values, of tensors and of tokens.
UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = 4, 5, 6, 7, 8, 9
TENSOR_F32, TENSOR_BF16 = 0, 30
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3
NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}

Value = bool | int | float | str | list[str] | list[int]


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def typed(value: Value) -> bytes:
    if isinstance(value, bool):
        return struct.pack("<I?", BOOL, value)
    if isinstance(value, int):
        return struct.pack("<II", UINT32, value)
    if isinstance(value, float):
        return struct.pack("<If", FLOAT32, value)
    if isinstance(value, str):
        return struct.pack("<I", STRING) + text(value)
    items = [text(item) if isinstance(item, str) else struct.pack("<i", item) for item in value]
    return struct.pack("<IIQ", ARRAY, STRING if isinstance(value[0], str) else INT32, len(items)) + b"".join(items)


def metadata(folder: Path, config: dict[str, Any]) -> dict[str, Value]:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    return {
        "general.architecture": "llama",
        "llama.block_count": config["num_hidden_layers"],
        # Claude Code's prompt alone is longer than what the model was trained on.
        "llama.context_length": 65536,
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(config["rope_theta"]),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": sorted(vocabulary, key=vocabulary.get),
        "tokenizer.ggml.token_type": [
            CONTROL_TOKEN if at in special else NORMAL_TOKEN for at in range(len(vocabulary))
        ],
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": json.loads((folder / "tokenizer_config.json").read_text())["chat_template"],
    }


def interleaved(data: bytes, rows: int, head_size: int) -> bytes:
    """llama.cpp rotates neighbouring rows of a head, and transformers its two halves."""
    size = len(data) // rows
    half = head_size // 2
    order = [head + row + side for head in range(0, rows, head_size) for row in range(half) for side in (0, half)]
    return b"".join(data[row * size : (row + 1) * size] for row in order)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def main() -> None:
    folder, output = map(Path, sys.argv[1:])
    config = json.loads((folder / "config.json").read_text())
    stored = (folder / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", stored)[0]
    tensors = json.loads(stored[8:start])
    tensors.pop("__metadata__", None)
    values = metadata(folder, config)

    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(values))
    head += b"".join(text(key) + typed(value) for key, value in values.items())
    body = bytearray()
    for name, tensor in tensors.items():
        first, end = tensor["data_offsets"]
        data, shape, kind = stored[start + first : start + end], tensor["shape"], TENSOR_BF16
        if "q_proj" in name or "k_proj" in name:
            data = interleaved(data, shape[0], config["hidden_size"] // config["num_attention_heads"])
        if len(shape) == 1:
            data, kind = b"".join(bytes(2) + data[at : at + 2] for at in range(0, len(data), 2)), TENSOR_F32
        for old, new in NAMES.items():
            name = name.replace(old, new)
        head += text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), kind, len(body))
        body += padded(data)
    output.write_bytes(padded(head) + body)


if __name__ == "__main__":
    main()
