"""convert.py NAME OUT: downloads a SmolLM2 model from its hub, and writes it as GGUF.

llama.cpp's own converter is in no package, and needs PyTorch. This one copies the bfloat16 weights
as they are, and knows only that family: Llama's layers with SmolLM's tokenizer.
"""
import json
import struct
import sys

import gguf
import numpy
from huggingface_hub import hf_hub_download

name, out = sys.argv[1:]


def load(file):
    with open(hf_hub_download(name, file), encoding="utf-8") as text:
        return json.load(text)


config, tokenizer = load("config.json"), load("tokenizer.json")
heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

writer = gguf.GGUFWriter(out, "llama")
writer.add_name(name)
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types(
    [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
)
writer.add_token_merges(tokenizer["model"]["merges"])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(load("tokenizer_config.json")["chat_template"])

weights = numpy.memmap(hf_hub_download(name, "model.safetensors"), mode="r")
start = 8 + struct.unpack("<Q", weights[:8])[0]
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for key, tensor in json.loads(bytes(weights[8:start])).items():
    if key == "__metadata__":
        continue
    if tensor["dtype"] != "BF16":
        sys.exit(f"{key} is {tensor['dtype']}, not BF16")
    first, last = tensor["data_offsets"]
    data = weights[start + first : start + last].view(numpy.uint16).reshape(tensor["shape"])
    # llama.cpp rotates neighbouring rows of a head, where these files pair its two halves.
    rotated = {"q_proj": heads, "k_proj": kv_heads}.get(key.split(".")[-2])
    if rotated:
        data = data.reshape(rotated, 2, -1, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
    target = names.get_name(key, try_suffixes=[".weight"])
    if data.ndim == 1:
        writer.add_tensor(target, (data.astype(numpy.uint32) << 16).view(numpy.float32))
    else:
        writer.add_tensor(target, data, raw_dtype=gguf.GGMLQuantizationType.BF16)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
