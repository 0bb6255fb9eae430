"""Other tools, used as their documentation shows: python peers.py NAME INPUT OUTPUT"""

import sys
from collections.abc import Callable
from pathlib import Path

import onnx


def save(model: onnx.ModelProto, source: Path, target: Path) -> None:
    is_external = source.with_name(source.name + ".data").exists()
    onnx.save(model, target, save_as_external_data=is_external, location=target.name + ".data")


def infers_shapes(source: Path) -> bool:
    """Both converters run shape inference in memory, which fails past 2 GiB."""
    return sum(file.stat().st_size for file in source.parent.glob(source.name + "*")) < 1 << 31


def onnxconverter_common(source: Path, target: Path) -> None:
    from onnxconverter_common import float16

    model = float16.convert_float_to_float16(
        onnx.load(source), keep_io_types=True, disable_shape_infer=not infers_shapes(source)
    )
    save(model, source, target)


def onnxruntime(source: Path, target: Path) -> None:
    from onnxruntime.transformers import float16

    model = float16.convert_float_to_float16(
        onnx.load(source), keep_io_types=True, disable_shape_infer=not infers_shapes(source)
    )
    save(model, source, target)


def matmul_nbits(source: Path, target: Path, symmetric: bool = False) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(str(source), bits=4, block_size=32, is_symmetric=symmetric)
    quantizer.process()
    save(quantizer.model.model, source, target)


def onnx_check(source: Path, _target: Path) -> None:
    onnx.checker.check_model(source, full_check=True)


def onnxslim(source: Path, target: Path) -> None:
    import onnxslim

    onnxslim.slim(str(source), str(target))


def onnxsim(source: Path, target: Path) -> None:
    import onnxsim

    model, _ = onnxsim.simplify(str(source))
    save(model, source, target)


def onnxscript(source: Path, target: Path) -> None:
    from onnxscript import ir, optimizer

    ir.save(optimizer.optimize(ir.load(source)), target)


def onnxscript_fusions(source: Path, target: Path) -> None:
    from onnxscript import ir
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    ir.save(optimize_for_ort(ir.load(source))[0], target)


def onnxruntime_fusions(source: Path, target: Path) -> None:
    """For a model of tiny_transformers.py. It has to be told the nearest kind that it knows."""
    from onnxruntime.transformers.optimizer import optimize_model

    own = {"dinov2": "vit", "distilbert": "bert", "llama": "qwen3"}
    kind = (own | {"detr": "bart", "whisper": "bart"}).get(source.parent.name, source.parent.name)
    optimize_model(str(source), kind, num_heads=4, hidden_size=64).save_model_to_file(str(target))


PEERS: dict[str, Callable[[Path, Path], None]] = {
    "onnxconverter-common": onnxconverter_common,
    "onnxruntime": onnxruntime,
    "onnxslim": onnxslim,
    "onnxsim": onnxsim,
    "onnxscript": onnxscript,
    "onnxscript-fusions": onnxscript_fusions,
    "onnxruntime-fusions": onnxruntime_fusions,
    "nbits": matmul_nbits,
    "nbits-symmetric": lambda source, target: matmul_nbits(source, target, symmetric=True),
    "onnx-check": onnx_check,
}

if __name__ == "__main__":
    PEERS[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
