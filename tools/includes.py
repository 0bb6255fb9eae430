"""Reads the #include lines of the C++ files.

includes.py layers           fails if a folder includes one that it may not
includes.py affected FILE... prints the .cc files that are among FILE, or include one of them
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

# Each folder, and those that it builds on. It may include these, and what they may include.
LAYERS: dict[str, list[str]] = {
    "base": [],
    "files": ["base"],
    "onnxmill": [],  # What protoc makes of proto/.
    "protocol": ["files", "onnxmill"],
    "engine/tensor": ["files"],
    "engine/ir": ["engine/tensor"],
    "engine/operators": ["engine/ir"],
    "engine/io": ["engine/operators"],
    "engine/onnx": ["engine/io"],
    "engine/analysis": ["engine/onnx"],
    "engine/edit": ["engine/analysis"],
    "engine/runtime": ["engine/edit"],
    "engine/samples": ["engine/runtime", "onnxmill"],
    "engine/rewrite": ["engine/runtime", "onnxmill"],
    "engine/verify": ["engine/rewrite", "engine/samples"],
    "passes": ["engine/verify", "protocol"],
    "worker/handle": ["protocol"],
    "worker": ["passes", "worker/handle"],
    "server": ["worker/handle"],
    "client": ["protocol"],
    "stores": ["client"],
    "client/cli": ["stores", "worker/handle"],
}

# Libraries that only some folders may include.
LIBRARIES: dict[str, list[str]] = {
    r"onnx/(?!onnx_pb\.h)": ["engine/onnx"],
    r"onnxruntime": ["engine/runtime"],
    r"aws/": ["stores"],
    r"grpc": ["protocol", "server", "client"],
}


def read_includes() -> dict[str, list[str]]:
    listing = ["git", "ls-files", "-z", "-co", "--exclude-standard", "*.cc", "*.h"]
    names = subprocess.run(listing, check=True, capture_output=True, text=True).stdout.split("\0")
    return {
        name: re.findall(r'^#include "(.+?)"', Path(name).read_text(), re.MULTILINE)
        for name in names
        if Path(name).is_file()
    }


def reachable(starts: Iterable[str], edges: dict[str, list[str]]) -> set[str]:
    found, pending = set[str](), list(starts)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += edges[name]
    return found


def layer_of(path: str) -> str | None:
    return max((it for it in LAYERS if path.startswith(f"{it}/")), key=len, default=None)


def objection(path: str, header: str) -> str | None:
    """Why the file at `path` may not include `header`."""
    own, other = layer_of(path), layer_of(header)
    if own is None:
        return None if re.match("tests/|tools/|examples/", path) else "its folder is in no layer"
    if other is not None and other not in reachable([own], LAYERS):
        return f"{own} does not build on {other}"
    for library, users in LIBRARIES.items():
        if re.match(library, header) and own not in users:
            return f"that library is for {', '.join(users)}"
    families = [re.match(r"passes/(\w+)/", name) for name in (path, header)]
    if families[0] and families[1] and families[0][1] != (family := families[1][1]):
        offered = f"passes/{family}/{family}.h"
        return None if header == offered else f"that family offers {offered} alone"
    return None


def violations(includes: dict[str, list[str]]) -> Iterator[str]:
    for path, headers in includes.items():
        for header in headers:
            if why := objection(path, header):
                yield f"{path} includes {header}, but {why}"


def affected(includes: dict[str, list[str]], changed: Iterable[str]) -> list[str]:
    includers = defaultdict(list)
    for path, headers in includes.items():
        for header in headers:
            includers[header].append(path)
    # A .proto file stands for the header that is made of it.
    starts = [re.sub(r"^proto/(.+)\.proto$", r"\1.pb.h", name) for name in changed]
    return sorted(it for it in reachable(starts, includers) & set(includes) if it.endswith(".cc"))


def main() -> None:
    match sys.argv[1:]:
        case ["layers"]:
            sys.exit("\n".join(violations(read_includes())) or None)
        case ["affected", *changed]:
            sys.stdout.writelines(f"{name}\n" for name in affected(read_includes(), changed))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
