"""Lets the user's own metric choose among the candidates of `optimize`."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from onnxmill._chain import Chain
from onnxmill._errors import Error, error, quote
from onnxmill.v1.optimization_pb2 import Optimization
from onnxmill.v1.report_pb2 import Report

Score = Callable[[Path], float]

_MOST_SCORED = 5
_USUAL_DROP = 0.01
# A score that rises by more is most likely an error rate.
_MOST_RISE = 0.05


@dataclass
class Made:
    path: Path
    report: Report
    index: int


@dataclass
class Scoring:
    """`convert` writes a chain's result. Its last argument says whether that is the search."""

    score: Score
    convert: Callable[[Chain, Path, bool], Report]
    folder: Path
    name: str
    has_limits: bool
    has_size: bool

    def run(self, source: Path, search: Chain) -> Made:
        original = self._score_of(source)  # One that does not work should cost no search.
        first = self._make(search, None)
        found = Optimization()
        found.CopyFrom(first.report.optimization)
        found.original_score = original
        best = self._bisect(found, first)
        if best.index != found.chosen:
            for field in ("assurances", "remark", "layers"):
                found.ClearField(field)
            found.layers.extend(best.report.optimization.layers)
            found.chosen, found.chain = best.index, found.candidates[best.index].chain
        best.report.optimization.CopyFrom(found)
        return best

    def _score_of(self, model: Path) -> float:
        value = self.score(model)
        if not hasattr(value, "__float__") or not math.isfinite(value):
            raise error(
                "CHECK_FAILED",
                f"score gave {quote(repr(value))} for {quote(model)}.\nReturn a finite number.",
            )
        return float(value)

    def _make(self, chain: Chain, index: int | None) -> Made:
        path = self.folder / str(index) / self.name
        path.parent.mkdir(exist_ok=True)
        report = self.convert(chain, path, index is None)
        return Made(path, report, report.optimization.chosen if index is None else index)

    def _passes(self, found: Optimization, made: Made) -> bool:
        score = found.candidates[made.index].score = self._score_of(made.path)
        drop = found.max_drop if found.HasField("max_drop") else _USUAL_DROP
        unit = abs(found.original_score)
        return -max(drop, _MOST_RISE) * unit <= found.original_score - score <= drop * unit

    def _bisect(self, found: Optimization, first: Made) -> Made:
        last = len(found.candidates) - 1
        index, best = first.index, None
        low = index if self.has_limits or self.has_size else 0  # Those below it fail.
        for scored in range(_MOST_SCORED):
            try:
                made = self._make(found.candidates[index].chain, index) if scored else first
            except Error as failure:
                if failure.reason != "OUTPUTS_DIFFER":
                    raise
                low = index + 1
            else:
                unneeded: Made | None = made
                if self._passes(found, made):
                    best, unneeded = made, best
                else:
                    low = index + 1
                if unneeded:
                    shutil.rmtree(unneeded.path.parent)
            high = best.index if best else last
            if low >= high or self.has_size:
                break
            index = (low + high) // 2
        if best:
            return best
        if self.has_size or found.candidates[last].HasField("score"):
            which = "the most exact model of this size" if self.has_size else "every candidate"
            raise error(
                "CHECK_FAILED",
                f"by score, {which} is further than max_drop from the original's "
                f"{found.original_score:g}.\n"
                "Allow more, or see that it gives one model the same score twice.",
            )
        return self._make(found.candidates[last].chain, last)
