"""Makes the samples of a task, in the peers' environment: python task_data.py NAME FOLDER [FROM]

FOLDER gets calibration/ and test/, with an .npz file for each sample, and truth.json, with the
right answer to each test sample. Texts are Python's manual, and scikit-learn's for the tests of
language and speech models.
"""

import json
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Array = np.typing.NDArray[Any]
# Its inputs, and the right answer.
Sample = tuple[dict[str, Array], object]
Split = tuple[Iterable[Sample], Iterable[Sample]]

IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
HALVES = ([0.5] * 3, [0.5] * 3)


def paragraphs(text: str) -> list[str]:
    """Those that are plain prose, shuffled."""
    found = {" ".join(it.split()) for it in text.split("\n\n")}
    prose = sorted(it for it in found if len(it) > 200 and re.fullmatch(r"[^=|*>`{_]+", it))
    random.Random(0).shuffle(prose)
    return prose


def manual() -> list[str]:
    return paragraphs("\n\n".join(topics.values()))


def descriptions() -> list[str]:
    import sklearn.datasets

    files = sorted(Path(sklearn.datasets.__file__).with_name("descr").glob("*.rst"))
    return paragraphs("\n\n".join(it.read_text() for it in files))


def planes(image: Image.Image, scaling: tuple[list[float], list[float]]) -> Array:
    values = (np.asarray(image.convert("RGB")) / 255 - scaling[0]) / scaling[1]
    return np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)


def phrases(count: int, seed: int) -> Iterator[str]:
    chance = random.Random(seed)
    words = sorted(set(re.findall(r"\b[A-Za-z][a-z]{3,8}\b", " ".join(manual()))))
    for _ in range(count):
        yield " ".join([*chance.sample(words, chance.randint(1, 3)), str(chance.randint(10, 999))])


def lines(count: int, seed: int) -> Iterator[Sample]:
    """Of many widths, and in several shades."""
    chance = random.Random(seed)
    for text in phrases(count, seed):
        font = ImageFont.load_default(chance.randint(28, 36))
        image = Image.new(
            "L", (int(font.getlength(text)) // 8 * 8 + 24, 48), chance.randint(200, 255)
        )
        ImageDraw.Draw(image).text((8, 24), text, chance.randint(0, 70), font, anchor="lm")
        yield {"x": planes(image, HALVES)}, text


def pages(count: int, seed: int) -> Iterator[Sample]:
    """The answer is the box of each line."""
    chance, texts = random.Random(seed), phrases(5 * count, seed)
    for _ in range(count):
        image = Image.new("L", (480, 320), chance.randint(200, 255))
        draw, boxes = ImageDraw.Draw(image), []
        for row in range(5):
            place = (chance.randint(8, 60), 12 + 60 * row + chance.randint(0, 12))
            text, font = next(texts), ImageFont.load_default(chance.randint(16, 24))
            draw.text(place, text, chance.randint(0, 70), font)
            boxes.append(draw.textbbox(place, text, font))
        yield {"x": planes(image, HALVES)}, boxes


def photos(
    folder: Path, scaling: tuple[list[float], list[float]], share: float = 0.875, size: int = 224
) -> Split:
    """One of each of ImageNet's classes, named by its synset. A tenth is to calibrate on."""
    files = sorted(it for it in folder.iterdir() if it.suffix.lower() in (".jpeg", ".jpg"))
    if len(files) != 1000:
        sys.exit(f"{folder} has {len(files)} photos, not one for each of ImageNet's 1,000 classes")

    def sample(label: int) -> Sample:
        image = Image.open(files[label]).convert("RGB")
        side = share * min(image.size)
        left, top = (image.width - side) / 2, (image.height - side) / 2
        crop = image.resize(
            (size, size), Image.Resampling.BICUBIC, (left, top, left + side, top + side)
        )
        return {"pixel_values": planes(crop, scaling)}, label

    order = random.Random(0).sample(range(1000), 1000)
    return map(sample, order[:100]), map(sample, order[100:])


def photo_pairs(folder: Path) -> Split:
    """Each photo, and then a close-up of it."""
    (calibration, whole), (_, close) = photos(folder, IMAGENET), photos(folder, IMAGENET, 0.4)
    return calibration, (
        it for _, *pair in zip(range(50), whole, close, strict=False) for it in pair
    )


def scenes(folder: Path) -> Split:
    calibration, tests = photos(folder, IMAGENET, share=1, size=384)
    return islice(calibration, 24), islice(tests, 100)


def tokenizer(name: str) -> Callable[[str], list[int]]:
    from transformers import AutoTokenizer

    encode: Callable[[str], list[int]] = AutoTokenizer.from_pretrained(name).encode
    return encode


def text_pairs() -> Split:
    """The first half of a paragraph, and then the second."""
    encode = tokenizer("sentence-transformers/all-MiniLM-L6-v2")

    def halves(texts: list[str]) -> Iterator[Sample]:
        for words in map(str.split, texts):
            for half in (words[: len(words) // 2], words[len(words) // 2 :]):
                yield {"input_ids": np.array([encode(" ".join(half))[:128]])}, None

    return halves(manual()[:40]), halves(manual()[40:140])


def running_text(name: str) -> Split:
    encode = tokenizer(name)

    def chunks(texts: list[str], count: int, length: int) -> Iterator[Sample]:
        ids = [token for text in texts for token in encode(text + "\n")]
        for chunk in np.reshape(ids[: count * length], (count, 1, length)):
            yield {"input_ids": chunk}, chunk[0, 1:].tolist()

    return chunks(manual(), 16, 256), chunks(descriptions(), 8, 128)


def read_aloud(voice: Path, texts: list[str]) -> Iterator[Sample]:
    """In Piper's voice, as Whisper takes sound. The answer is the text."""
    from piper import PiperVoice, SynthesisConfig
    from transformers import WhisperFeatureExtractor

    speaker, features = PiperVoice.load(voice), WhisperFeatureExtractor()
    for whole in texts:
        text = " ".join(whole.split()[:55])
        parts = speaker.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
        wave = np.concatenate([it.audio_float_array for it in parts])
        slower = np.interp(np.arange(0, wave.size, 22_050 / 16_000), np.arange(wave.size), wave)
        yield dict(features(slower, sampling_rate=16_000, return_tensors="np")), text


def speech(voice: Path) -> Split:
    return read_aloud(voice, manual()[:6]), read_aloud(voice, descriptions()[:6])


def dictation(folder: Path, timit: Path) -> Split:
    """Each sentence once, as a person reads it. Also writes the tokens, for the scorer."""
    from scipy.io import wavfile
    from transformers import AutoTokenizer, WhisperFeatureExtractor

    tokens, features = (
        AutoTokenizer.from_pretrained("openai/whisper-tiny"),
        WhisperFeatureExtractor(),
    )
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    words = [tokens.decode([it]) for it in range(tokens.eos_token_id)]
    (folder / "tokens.json").write_text(json.dumps([tokens.convert_tokens_to_ids(start), words]))
    files = sorted({it.name: it for it in sorted(timit.glob("*/*.wav"))}.values())
    random.Random(0).shuffle(files)

    def sample(file: Path) -> Sample:
        wave = wavfile.read(file)[1] / 32_768
        text = file.with_suffix(".txt").read_text().split(maxsplit=2)[2]
        return dict(features(wave, sampling_rate=16_000, return_tensors="np")), text

    return map(sample, files[:6]), map(sample, files[6:66])


def transcripts(voice: Path, encoder: Path) -> Split:
    """Each sound as Whisper's encoder hears it, and the tokens of what it says."""
    import onnxruntime as ort
    from transformers import AutoTokenizer

    session = ort.InferenceSession(encoder)
    tokens = AutoTokenizer.from_pretrained("openai/whisper-tiny", language="en", task="transcribe")

    def heard(texts: list[str]) -> Iterator[Sample]:
        for sound, text in read_aloud(voice, texts):
            ids = np.array([tokens.encode(f" {text}")[:-1]])
            yield {"input_ids": ids, "encoder_hidden_states": session.run(None, sound)[0]}, None

    return heard(manual()[:24]), heard(descriptions()[:12])


def digits(folder: Path, kind: str) -> Split:
    """Also trains the pipeline, and writes it as model.onnx."""
    from skl2onnx import to_onnx
    from sklearn import datasets, decomposition, ensemble, pipeline, preprocessing

    images, labels = datasets.load_digits(return_X_y=True)
    images = images.astype(np.float32)
    trees = {
        "forest": ensemble.RandomForestClassifier,
        "boosting": ensemble.GradientBoostingClassifier,
    }
    steps = [
        preprocessing.StandardScaler(),
        decomposition.PCA(32),
        trees[kind](n_estimators=40, random_state=0),
    ]
    model = to_onnx(pipeline.make_pipeline(*steps).fit(images[:1200], labels[:1200]), images[:1])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    batches = [
        ({"X": images[at : at + 20]}, labels[at : at + 20].tolist()) for at in range(1200, 1780, 20)
    ]
    return batches[:4], batches[4:]


def two_kinds_of_text(folder: Path, export: Path, news: Path) -> Split:
    """The first three tests are other parts of the manual that is calibrated on, the rest news."""
    encode = tokenizer(str(export))

    def chunks(texts: list[str], count: int) -> Iterator[Sample]:
        ids = [token for text in texts for token in encode(text + "\n")]
        for chunk in np.reshape(ids[: count * 512], (count, 1, 512)):
            yield {"input_ids": chunk}, None

    (folder / "calibration.txt").write_text("\n".join(manual()[:60]))
    articles = news.read_text(errors="replace").splitlines()[:200]
    return chunks(manual()[:60], 4), [*chunks(manual()[60:], 3), *chunks(articles, 3)]


def main() -> None:
    name, (folder, *sources) = sys.argv[1], map(Path, sys.argv[2:])
    makers: dict[str, Callable[[], Split]] = {
        "lines": lambda: (lines(48, 1), lines(200, 2)),
        "pages": lambda: (pages(16, 1), pages(24, 2)),
        "photos": lambda: photos(sources[0], IMAGENET),
        "vit-photos": lambda: photos(sources[0], HALVES),
        "photo-pairs": partial(photo_pairs, *sources),
        "scenes": partial(scenes, *sources),
        "dictation": partial(dictation, folder, *sources),
        "spoken": partial(speech, *sources),
        "transcripts": partial(transcripts, *sources),
        "text-pairs": text_pairs,
        "gpt2-text": partial(running_text, "distilbert/distilgpt2"),
        "smollm2-text": partial(running_text, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        "forest": partial(digits, folder, "forest"),
        "boosting": partial(digits, folder, "boosting"),
    }
    is_prose = name.endswith("-prose")
    split = two_kinds_of_text(folder, *sources) if is_prose else makers[name]()
    for part, samples in zip(("calibration", "test"), split, strict=True):
        (folder / part).mkdir()
        truth = []
        for number, (feeds, answer) in enumerate(samples):
            np.savez(folder / part / f"{number:04}.npz", allow_pickle=False, **feeds)
            truth.append(answer)
    (folder / "truth.json").write_text(json.dumps(truth))


if __name__ == "__main__":
    main()
