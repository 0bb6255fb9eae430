"""What the command runs: FOLDER INSPECTION MODEL_FOLDER PREPROCESSOR MEAN STD PATH...

It prints its warnings. After a failure, it prints the reason and the message.
"""

import re
import sys
from pathlib import Path

from onnxmill import Error
from onnxmill._errors import error, quote
from onnxmill._raw import prepare
from onnxmill._raw.settings import Preparation
from onnxmill.v1.inspection_pb2 import Inspection


def _numbers(text: str) -> list[float] | None:
    try:
        return [float(it) for it in re.findall(r"[^\s,;\[\]()]+", text)] or None
    except ValueError:
        raise error("BAD_USAGE", f"{quote(text)} is not as in 0.485,0.456,0.406.") from None


def main(
    folder: str, inspection: str, own: str, preprocessor: str, mean: str, std: str, *paths: str
) -> int:
    try:
        settings = Preparation.of(own, preprocessor or None, _numbers(mean), _numbers(std))
        model = Inspection.FromString(Path(inspection).read_bytes())
        print(*prepare([*map(Path, paths)], settings, model, Path(folder)), sep="\n")
    except Error as failure:
        print(failure.reason, failure.message[:500], sep="\n")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
