"""Times models on one thread, in the bundled ONNX Runtime: python timing.py FEEDS.npz MODEL..."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

BUNDLED = Path(__file__).resolve().parents[2] / ".deps" / "runtime"


def best_times(models: Sequence[Path], feeds: Mapping[str, Any], folder: Path) -> list[float]:
    """They take turns, and each has the CPU time of its best run, in seconds."""
    np.savez(sample := folder / "timed.npz", **feeds)
    command = [sys.executable, __file__, str(sample), *map(str, models)]
    environment = {**os.environ, "PYTHONPATH": str(BUNDLED)}
    return list(json.loads(subprocess.check_output(command, env=environment)))


def main() -> None:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    feeds = dict(np.load(sys.argv[1]))
    sessions = [ort.InferenceSession(it, options) for it in sys.argv[2:]]
    own = [{it.name: feeds[it.name] for it in one.get_inputs()} for one in sessions]
    best = [np.inf] * len(sessions)
    for _ in range(15):
        for i, session in enumerate(sessions):
            for _ in range(2):
                start = time.thread_time()
                session.run(None, own[i])
                best[i] = min(best[i], time.thread_time() - start)
    print(json.dumps(best))


if __name__ == "__main__":
    main()
