"""llama.cpp's presets, in the peers' environment.

python llama_peer.py PROGRAMS MODEL DATA FOLDER PRESET...

It quantizes the hub's MODEL with an importance matrix from DATA/calibration.txt. For each preset,
FOLDER gets PRESET.json, with the tensors' bytes, and PRESET.npy, with the logits of DATA/test.
Those are of the restored weights in float32, so they lack llama.cpp's rounding of activations.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

# llama.cpp's names of each architecture, and of its way to split a text into words.
FAMILIES = {
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
    "gpt2": (gguf.MODEL_ARCH.GPT2, "gpt-2"),
    "gpt_neox": (gguf.MODEL_ARCH.GPTNEOX, "olmo"),
}


def row_order(name: str, rows: int, config: Any) -> Any:
    """llama.cpp has rotary pairs side by side, and all queries before all keys."""
    order, heads = np.arange(rows), config.num_attention_heads
    if "query_key_value" in name:
        return order.reshape(heads, 3, -1).swapaxes(0, 1).ravel()
    if "q_proj" in name or "k_proj" in name:
        return order.reshape(-1, 2, config.hidden_size // heads // 2).swapaxes(1, 2).ravel()
    return order


def matrices(model: Any) -> dict[str, tuple[Any, Any]]:
    """By llama.cpp's name: a view of a parameter with a row for each output, and their order."""
    config = model.config
    names = gguf.get_tensor_name_map(FAMILIES[config.model_type][0], config.num_hidden_layers)
    found = {}
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        values = values.T if ".c_" in name else values
        own = names.get_name(name, try_suffixes=(".weight", ".bias"))
        found[own] = values, row_order(name, len(values), config)
    return found


def describe(writer: Any, config: Any) -> None:
    width, heads = config.hidden_size, config.num_attention_heads
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(getattr(config, "intermediate_size", 4 * width))
    writer.add_head_count(heads)
    writer.add_rope_dimension_count(int(width // heads * getattr(config, "rotary_pct", 1)))
    if config.model_type == "llama":
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_theta)
    else:
        writer.add_layer_norm_eps(1e-5)
        writer.add_parallel_residual(getattr(config, "use_parallel_residual", False))


def write(model: Any, name: str, path: Path) -> None:
    architecture, splitting = FAMILIES[model.config.model_type]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    describe(writer, model.config)
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokens = {number: text for text, number in tokenizer.get_vocab().items()}
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list([tokens.get(i, f"[{i}]") for i in range(model.config.vocab_size)])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    for own, (values, order) in matrices(model).items():
        writer.add_tensor(own, np.ascontiguousarray(values[order]))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def restore(model: Any, path: Path) -> int:
    """Returns the bytes of the tensors."""
    own, tensors = matrices(model), gguf.GGUFReader(path).tensors
    for tensor in tensors:
        values, order = own[tensor.name]
        values[order] = gguf.dequantize(tensor.data, tensor.tensor_type).reshape(values.shape)
    return sum(int(it.n_bytes) for it in tensors)


def main(programs: Path, name: str, data: Path, folder: Path, presets: list[str]) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    whole, matrix = folder / "float32.gguf", folder / "imatrix.gguf"
    write(model, name, whole)
    flags = ["-f", str(data / "calibration.txt"), "-c", "512", "--chunks", "4", "--process-output"]
    subprocess.run([programs / "llama-imatrix", "-m", whole, "-o", matrix, *flags], check=True)
    tests = [np.load(it)["input_ids"] for it in sorted((data / "test").iterdir())]
    for preset in presets:
        small = folder / "small.gguf"
        subprocess.run(
            [programs / "llama-quantize", "--imatrix", matrix, whole, small, preset], check=True
        )
        (folder / f"{preset}.json").write_text(json.dumps(restore(model, small)))
        with torch.no_grad():
            logits = [model(torch.from_numpy(it)).logits.numpy() for it in tests]
        np.save(folder / f"{preset}.npy", logits)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]), sys.argv[5:])
