"""Runs an export as its users load it, in the environment of tools/peers/.

python loaders.py KIND FOLDER INPUT... prints what each input gives, and the CPU time of all.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch  # Its own C++ library has to be the one that is loaded.

# isort: split
import onnxruntime as ort
import transformers
from optimum import onnxruntime as optimum
from PIL import Image
from scipy.io import wavfile

Run = Callable[[str], Any]


def loaded(kind: Any, folder: str, **more: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return kind.from_pretrained(folder, session_options=options, **more)


def transcriber(folder: str) -> Run:
    model = loaded(optimum.ORTModelForSpeechSeq2Seq, folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)

    def run(file: str) -> Any:
        heard = processor(wavfile.read(file)[1] / 32_768, sampling_rate=16_000, return_tensors="pt")
        tokens = model.generate(**heard, language="en", max_new_tokens=48)
        return processor.decode(tokens[0], skip_special_tokens=True)

    return run


def answerer(folder: str) -> Run:
    # For a merged decoder, Optimum 0.1 gets the size of flan-t5-small's heads wrong.
    model = loaded(optimum.ORTModelForSeq2SeqLM, folder, use_merged=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return lambda text: tokenizer.decode(
        model.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=48)[0],
        skip_special_tokens=True,
    )


def continuer(folder: str) -> Run:
    """It goes on with two texts at once, so that the shorter is padded on the left."""
    model = loaded(optimum.ORTModelForCausalLM, folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")

    def run(text: str) -> Any:
        prompts = tokenizer([text, "Once"], return_tensors="pt", padding=True)
        return tokenizer.batch_decode(model.generate(**prompts, max_new_tokens=16, do_sample=False))

    return run


def embedder(folder: str) -> Run:
    model = loaded(optimum.ORTModelForFeatureExtraction, folder)
    tokens = tokenizer(folder)
    return lambda text: (
        model(**{k: torch.tensor(v) for k, v in tokens(text).items()})[0][0].mean(0).tolist()
    )


def tokenizer(folder: str) -> Run:
    own = transformers.AutoTokenizer.from_pretrained(folder)
    return lambda text: dict(own([text], truncation=True))


def image_processor(folder: str) -> Run:
    own = transformers.AutoImageProcessor.from_pretrained(folder, use_fast=False)
    return lambda file: {
        "pixel_values": own(Image.open(file), return_tensors="np")["pixel_values"].tolist()
    }


def main(kind: str, folder: str, *inputs: str) -> None:
    torch.set_num_threads(1)
    makers = (transcriber, answerer, continuer, embedder, tokenizer, image_processor)
    run = {it.__name__: it for it in makers}[kind](folder)
    run(inputs[0])
    start = time.process_time()
    results = [run(it) for it in inputs]
    print(json.dumps([results, time.process_time() - start]))


if __name__ == "__main__":
    main(*sys.argv[1:])
