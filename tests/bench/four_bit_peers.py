"""ONNX Runtime's 4-bit methods, and generating with onnxruntime-genai, in the peers' environment.

python four_bit_peers.py METHOD INPUT OUTPUT FEEDS.npz
python four_bit_peers.py generate FOLDER
"""

import logging
import sys

import numpy as np
import onnx
import torch  # noqa: F401  Its own C++ library has to be the one that is loaded.
from onnxruntime.quantization import matmul_nbits_quantizer as q


def quantize(method: str, source: str, target: str, feeds: str) -> None:
    configs = {
        "nearest": lambda: None,
        "k_quant": q.KQuantWeightOnlyQuantConfig,
        "HQQ": lambda: q.HQQWeightOnlyQuantConfig(block_size=32),
        "GPTQ": lambda: q.GPTQWeightOnlyQuantConfig([dict(np.load(feeds))], block_size=32),
    }
    logging.disable(logging.INFO)
    # Given a path, some methods write references into the input's data file.
    quantizer = q.MatMulNBitsQuantizer(
        onnx.load(source), bits=4, block_size=32, accuracy_level=4, algo_config=configs[method]()
    )
    quantizer.process()
    quantizer.model.save_model_to_file(target, True)


def generate(folder: str) -> None:
    import onnxruntime_genai as genai

    model = genai.Model(folder)
    tokenizer, parameters = genai.Tokenizer(model), genai.GeneratorParams(model)
    parameters.set_search_options(max_length=12, do_sample=False)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(tokenizer.encode("The capital of France is"))
    while not generator.is_done():
        generator.generate_next_token()
    print(" ".join(tokenizer.decode(generator.get_sequence(0)).split()))


if __name__ == "__main__":
    if sys.argv[1] == "generate":
        generate(sys.argv[2])
    else:
        quantize(*sys.argv[1:])
