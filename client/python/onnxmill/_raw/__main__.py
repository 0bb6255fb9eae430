"""What the command runs: FOLDER MODEL PREPROCESSOR MEAN STD PATH...

It prints its warnings. After a failure, it prints the reason and the message.
"""

import re
import sys
from pathlib import Path

from onnxmill import Error, inspect
from onnxmill._errors import error, quote
from onnxmill._raw import prepare
from onnxmill._raw.settings import Preparation


def _numbers(text: str) -> list[float] | None:
    try:
        return [float(it) for it in re.findall(r"[^\s,;\[\]()]+", text)] or None
    except ValueError:
        raise error("BAD_USAGE", f"{quote(text)} is not as in 0.485,0.456,0.406.") from None


def main(folder: str, model: str, preprocessor: str, mean: str, std: str, *paths: str) -> int:
    try:
        settings = Preparation.of(Path(model), preprocessor or None, _numbers(mean), _numbers(std))
        print(*prepare([*map(Path, paths)], settings, inspect(model), Path(folder)), sep="\n")
    except Error as failure:
        print(failure.reason, failure.message[:500], sep="\n")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
