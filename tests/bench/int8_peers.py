"""onnxruntime.quantization, in its own ways: python int8_peers.py NAME INPUT OUTPUT SAMPLES"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import quantization as q

# Its histograms keep every activation.
MOST_SAMPLES = 24


class Reader:
    def __init__(self, folder: str) -> None:
        self.files = iter(sorted(Path(folder).iterdir())[:MOST_SAMPLES])

    def get_next(self) -> dict[str, Any] | None:
        file = next(self.files, None)
        if file is None:
            return None
        feeds = dict(np.load(file))
        if "x" in feeds and feeds["x"].shape[2] == 48:  # Its histograms need lines of one width.
            feeds["x"] = np.pad(feeds["x"], [(0, 0)] * 3 + [(0, 640)])[..., :480]
        return feeds


def main() -> None:
    name, source, target, samples = sys.argv[1:]
    best = {"per_channel": True, "reduce_range": True, "weight_type": q.QuantType.QInt8}
    if name == "static":
        q.quantize_static(source, target, Reader(samples))
    elif name == "best static":
        how = {
            "activation_type": q.QuantType.QUInt8,
            "calibrate_method": q.CalibrationMethod.Percentile,
        }
        q.quantize_static(source, target, Reader(samples), **best, **how)
    elif name == "dynamic":
        q.quantize_dynamic(source, target)
    else:
        q.quantize_dynamic(source, target, ["MatMul", "Gemm"], **best)


if __name__ == "__main__":
    main()
