"""Write a SmolLM2 model from the Hugging Face Hub as a GGUF file, which llama.cpp can serve.

python tests/live/to_gguf.py MODEL FILE
"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file


def add_sizes(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, config, tokenizer, template):
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if token in special_tokens else "NORMAL"] for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def add_weights(writer, config, tensors):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in tensors.items():
        weights, quantization_type = tensor.float().numpy(), None
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates a head's first half against its second, and llama.cpp adjacent rows.
            halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 2:
            quantization_type = gguf.GGMLQuantizationType.Q8_0
            weights = gguf.quantize(weights, quantization_type)
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]), weights, raw_dtype=quantization_type
        )


def convert_model(model, path):
    config, tokenizer, settings = (
        json.loads(Path(hf_hub_download(model, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    temporary_path = path.with_suffix(".part")
    writer = gguf.GGUFWriter(temporary_path, "llama")
    add_sizes(writer, config)
    add_tokenizer(writer, config, tokenizer, settings["chat_template"])
    add_weights(writer, config, load_file(hf_hub_download(model, "model.safetensors")))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    temporary_path.replace(path)


if __name__ == "__main__":
    convert_model(sys.argv[1], Path(sys.argv[2]))
