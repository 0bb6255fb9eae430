"""Private: what this package says to the `onnxmill` program."""
