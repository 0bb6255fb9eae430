"""The floor for verifying and calibrating: python plain_runs.py MODEL off,on,... SAMPLE.npz...

Loads the model with the optimizer off or on, for each word in turn, and runs every sample.
"""

import sys

import numpy as np
import onnxruntime as ort


def main() -> None:
    model, settings, *files = sys.argv[1:]
    for setting in settings.split(","):
        options = ort.SessionOptions()
        if setting == "off":
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = ort.InferenceSession(model, options)
        for file in files:
            session.run(None, dict(np.load(file)))


if __name__ == "__main__":
    main()
