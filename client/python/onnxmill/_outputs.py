"""The names and the layout of a job's files."""

import re

from onnxmill._errors import error, quote
from onnxmill.v1 import job_pb2

_LAYOUTS = {
    "auto": job_pb2.EXTERNAL_DATA_AUTO,
    "always": job_pb2.EXTERNAL_DATA_ALWAYS,
    "never": job_pb2.EXTERNAL_DATA_NEVER,
}


def output_settings(
    name: str, layout: str, data_name: str | None, max_data_file_bytes: int | None
) -> job_pb2.OutputSettings:
    if layout not in _LAYOUTS:
        raise error("BAD_USAGE", f'external_data is {layout!r}.\nGive "auto", "always" or "never".')
    if not 0 <= (max_data_file_bytes or 0) < 1 << 63:
        raise error("BAD_USAGE", f"max_data_file_bytes is {max_data_file_bytes}, which is no size.")
    data_name = data_name or f"{name}.data"
    for each in (name, data_name):
        if each in (".", "..") or re.search("[/\0\ud800-\udfff]", each):
            raise error(
                "BAD_USAGE", f"{quote(each)} must be a plain file name in UTF-8, without a folder."
            )
    if name == data_name or (max_data_file_bytes and name.startswith(f"{data_name}_")):
        raise error(
            "BAD_USAGE",
            f"the data name {quote(data_name)} would give a data file the model's own name.\n"
            "Choose another data_name.",
        )
    return job_pb2.OutputSettings(
        base_name=name,
        external_data=_LAYOUTS[layout],
        data_name=data_name,
        max_data_file_bytes=max_data_file_bytes,
    )


def check_variant_name(name: str) -> str:
    if isinstance(name, str) and re.fullmatch("[A-Za-z0-9_-]{1,64}", name):
        return name
    raise error(
        "BAD_USAGE",
        f"{quote(str(name))} cannot be the name of a variant.\n"
        "Use 1 to 64 letters, digits, _ and -: it goes into file names.",
    )


def of_variant(settings: job_pb2.OutputSettings, variant: str) -> job_pb2.OutputSettings:
    """The name goes before the ending: model_fp16.onnx, and model_fp16.onnx.data."""
    stem = _stem(settings.base_name)

    def renamed(name: str) -> str:
        front = stem if name.startswith(f"{stem}.") else _stem(name)
        return f"{front}_{variant}{name.removeprefix(front)}"

    result = job_pb2.OutputSettings()
    result.CopyFrom(settings)
    result.base_name, result.data_name = renamed(settings.base_name), renamed(settings.data_name)
    return result


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name
