import pytest

from tools.includes import affected, objection


@pytest.mark.parametrize(
    ("path", "header", "why"),
    [
        ("engine/ir/a.cc", "engine/io/b.h", "engine/ir does not build on engine/io"),
        ("server/a.cc", "engine/ir/b.h", "server does not build on engine/ir"),
        ("client/cli/a.cc", "worker/job.h", "client/cli does not build on worker"),
        ("passes/cleanup/a.cc", "passes/versions/b.h", "offers passes/versions/versions.h"),
        ("passes/cleanup/a.cc", "onnx/defs/schema.h", "is for engine/onnx"),
        ("elsewhere/a.cc", "base/b.h", "no layer"),
    ],
)
def test_an_include_against_the_layers_is_refused(path, header, why):
    assert why in objection(path, header)


def test_an_include_along_the_layers_is_taken():
    for header in ("base/a.h", "passes/pass.h", "passes/versions/versions.h", "onnx/onnx_pb.h"):
        assert objection("passes/cleanup/a.cc", header) is None


def test_a_change_affects_what_includes_it_at_any_remove():
    includes = {"a.h": ["x/v1/m.pb.h"], "b.h": ["a.h"], "b.cc": ["b.h"], "c.cc": []}
    assert affected(includes, ["a.h", "gone.cc"]) == ["b.cc"]
    assert affected(includes, ["proto/x/v1/m.proto"]) == ["b.cc"]
    assert affected(includes, ["c.cc", "README.md"]) == ["c.cc"]
