"""Real models, each with samples and with a score from 0 to 1 on what it is for."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from tests.models import exports, real_models
from tests.models.peer_environment import news, peer_python, timit
from tests.models.real_models import Feeds
from tests.models.runtime import Array

CACHE = real_models.CACHE / "tasks"

# Takes the first output for each test sample, and the right answers.
Scorer = Callable[[list[Array], list[Any]], float]


def session_for(model: Path, threads: int = 0) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return ort.InferenceSession(model, options)


def feeds_for(session: ort.InferenceSession, file: Path) -> Feeds:
    """A text's sample has only its tokens."""
    feeds = dict(np.load(file))
    for it in session.get_inputs():
        if it.name in feeds:
            continue
        if it.name == "pixel_mask":
            feeds[it.name] = np.ones_like(feeds["pixel_values"][:, 0], np.int64)
            continue
        ids = feeds["input_ids"]
        if it.name.startswith("past"):
            size = it.shape[3] if isinstance(it.shape[3], int) else 64
            feeds[it.name] = np.zeros((1, it.shape[1], 0, size), np.float32)
        else:
            others = {"attention_mask": 0 * ids + 1, "position_ids": np.arange(ids.size)[None]}
            feeds[it.name] = others.get(it.name, 0 * ids)
    return feeds


@dataclass
class Task:
    name: str
    model: Path
    data: Path
    scorer: Scorer
    # How many of the model's outputs the scorer gets, joined along their last axis.
    heads: int = 1

    @property
    def calibration(self) -> Path:
        return self.data / "calibration"

    def tests(self, count: int | None = None) -> list[Path]:
        return sorted((self.data / "test").iterdir())[:count]

    def outputs(self, model: Path, count: int | None = None) -> list[Array]:
        session = session_for(model)
        names = [it.name for it in session.get_outputs()[: self.heads]]
        runs = (session.run(names, feeds_for(session, file)) for file in self.tests(count))
        return [np.concatenate(it, axis=-1) for it in runs]

    def score(self, outputs: list[Array]) -> float:
        truth = json.loads((self.data / "truth.json").read_text())
        return self.scorer(outputs, truth[: len(outputs)])


def data(name: str, *arguments: Path) -> Path:
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            script = Path(__file__).with_name("task_data.py")
            subprocess.run([peer_python(), script, name, staged, *arguments], check=True)
            staged.rename(folder)
    return folder


def top_class(outputs: list[Array], labels: list[Any]) -> float:
    return float(np.mean([it.argmax() == label for it, label in zip(outputs, labels, strict=True)]))


def same_labels(outputs: list[Array], labels: list[Any]) -> float:
    return float(np.mean(np.array(outputs) == labels))


def next_token(outputs: list[Array], tokens: list[Any]) -> float:
    return float(np.mean(np.array([it[0, :-1].argmax(-1) for it in outputs]) == tokens))


def embeddings(outputs: list[Array]) -> Array:
    means = np.array([it[0].mean(axis=0) for it in outputs])
    unit: Array = means / np.linalg.norm(means, axis=1, keepdims=True)
    return unit


def finds_its_pair(outputs: list[Array], _: list[Any]) -> float:
    vectors = embeddings(outputs)
    nearest = (vectors[::2] @ vectors[1::2].T).argmax(axis=1)
    return float(np.mean(nearest == np.arange(len(nearest))))


def reads_lines(model: Path) -> Scorer:
    """Spaces do not count."""
    (letters,) = (it.value for it in onnx.load(model).metadata_props if it.key == "character")
    alphabet = ["", *letters.splitlines(), ""]

    def read(frames: Array) -> str:
        ids = frames[0].argmax(-1)
        return "".join(alphabet[i] for i in ids[np.diff(ids, prepend=0) != 0])

    return lambda outputs, texts: float(
        np.mean(
            [read(it) == text.replace(" ", "") for it, text in zip(outputs, texts, strict=True)]
        )
    )


def finds_lines(outputs: list[Array], pages: list[Any]) -> float:
    """A line counts if most of its width is marked, on a page where little else is."""
    found = []
    for output, boxes in zip(outputs, pages, strict=True):
        marked, widths = output[0, 0] > 0.3, []
        for left, top, right, bottom in boxes:
            widths.append(marked[top:bottom, left:right].any(axis=0).mean())
            marked[max(top - 4, 0) : bottom + 4, max(left - 4, 0) : right + 4] = False
        found += [width > 0.85 and marked.mean() < 0.005 for width in widths]
    return float(np.mean(found))


def detections(output: Array, least: float) -> list[tuple[float, int, Array]]:
    """The confidence, the class and the corners of each row of DETR's logits and boxes."""
    logits, centres, sizes = np.split(output[0], [-4, -2], axis=1)
    chances = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances = (chances / chances.sum(axis=1, keepdims=True))[:, :-1]
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    rows = zip(chances.max(axis=1), chances.argmax(axis=1), corners, strict=True)
    return [row for row in rows if row[0] > least]


def overlap(a: Array, b: Array) -> float:
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return float(shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared))


def average_precision(outputs: list[Array], own: list[Array]) -> float:
    """At an overlap of 0.75, against the original's own detections over 0.7."""
    wanted = [detections(it, 0.7) for it in own]
    total, hits = sum(map(len, wanted)), []
    found = [(*row, image) for image, it in enumerate(outputs) for row in detections(it, 0.05)]
    for _, label, box, image in sorted(found, key=lambda row: -row[0]):
        overlaps = [overlap(box, it[2]) * (it[1] == label) for it in wanted[image]]
        hits.append(max(overlaps, default=0) >= 0.75)
        if hits[-1]:
            del wanted[image][int(np.argmax(overlaps))]
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return float(np.sum(np.maximum.accumulate(precision[::-1])[::-1] * hits) / total)


def transcribes(tokens: Path) -> Scorer:
    """The share of all words that Whisper's float32 decoder gets right, less those that it adds."""
    (start, pieces), decoder = (
        json.loads(tokens.read_text()),
        session_for(exports.whisper_decoder().path),
    )

    def words(text: str) -> list[str]:
        return re.findall(r"[a-z0-9']+", text.lower())

    def write(heard: Array) -> str:
        ids = list(start)
        while len(ids) < 40:
            feeds = {"input_ids": np.array([ids]), "encoder_hidden_states": heard}
            ids.append(int(decoder.run(["logits"], feeds)[0][0, -1].argmax()))
            if ids[-1] >= len(pieces):
                break
        return "".join(pieces[it] for it in ids if it < len(pieces))

    def errors(heard: Array, text: str) -> int:
        edits = SequenceMatcher(None, words(text), words(write(heard))).get_opcodes()
        return sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")

    return lambda outputs, texts: max(
        1 - sum(map(errors, outputs, texts)) / len(words(" ".join(texts))), 0
    )


def recognizer(version: int) -> Task:
    model = real_models.paddle_ocr(version, "rec")
    return Task(f"PP-OCRv{version} recognizer", model, data("lines"), reads_lines(model))


def detector(version: int = 4) -> Task:
    model = real_models.paddle_ocr(version, "det")
    return Task(f"PP-OCRv{version} detector", model, data("pages"), finds_lines)


def resnet(photos: Path) -> Task:
    return Task("ResNet-50", exports.resnet().path, data("photos", photos), top_class)


def vit(photos: Path) -> Task:
    return Task(
        "ViT", exports.exported("vit") / "model.onnx", data("vit-photos", photos), top_class
    )


def mobilenet(photos: Path) -> Task:
    model = exports.exported("mobilenet-v3") / "model.onnx"
    return Task("MobileNetV3", model, data("photos", photos), top_class)


def detr(photos: Path) -> Task:
    own = cache(lambda count: task.outputs(task.model, count))

    def scorer(outputs: list[Array], _: list[Any]) -> float:
        return average_precision(outputs, own(len(outputs)))

    model = exports.exported("detr") / "model.onnx"
    task: Task = Task("DETR", model, data("scenes", photos), scorer, heads=2)
    return task


def whisper_listening() -> Task:
    samples = data("dictation", timit())
    return Task(
        "Whisper's encoder",
        exports.whisper_encoder().path,
        samples,
        transcribes(samples / "tokens.json"),
    )


def dinov2(photos: Path) -> Task:
    return Task("DINOv2", exports.dinov2().path, data("photo-pairs", photos), finds_its_pair)


def whisper_encoder() -> Task:
    """It has no task of its own."""
    samples = data("spoken", real_models.piper_voice())
    return Task("Whisper's encoder", exports.whisper_encoder().path, samples, lambda *_: 1)


def whisper_decoder() -> Task:
    samples = data("transcripts", real_models.piper_voice(), exports.whisper_encoder().path)
    return Task("Whisper's decoder", exports.whisper_decoder().path, samples, lambda *_: 1)


def minilm() -> Task:
    return Task("MiniLM", real_models.minilm().path, data("text-pairs"), finds_its_pair)


def distilgpt2() -> Task:
    return Task("distilgpt2", exports.distilgpt2().path, data("gpt2-text"), next_token)


def smollm2() -> Task:
    return Task("SmolLM2", exports.smollm2().path, data("smollm2-text"), next_token)


def prose(name: str, model: Path) -> Task:
    """It has no task of its own."""
    return Task(name, model, data(f"{name}-prose", model.parent, news()), lambda *_: 1)


def trees(kind: str) -> Task:
    return Task(f"PCA and {kind}", data(kind) / "model.onnx", data(kind), same_labels)
