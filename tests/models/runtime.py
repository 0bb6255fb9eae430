"""ONNX Runtime as the judge of what a model computes."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from tests.models.real_models import Feeds

Array = np.typing.NDArray[Any]

ort.set_default_logger_severity(4)


def run(model: Path | bytes, all_feeds: list[Feeds]) -> list[Array]:
    """The outputs for each set of inputs, as one list."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Idle threads would spin, beside the tests that run at the same time.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Packed weights sum in another order, and only constant ones are packed.
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = ort.InferenceSession(model, options)
    return [output for feeds in all_feeds for output in session.run(None, feeds)]


def largest_error(actual: list[Array], expected: list[Array]) -> float:
    return max(relative_error(*pair) for pair in zip(actual, expected, strict=True))


def relative_error(actual: Array, expected: Array) -> float:
    assert actual.shape == expected.shape
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
