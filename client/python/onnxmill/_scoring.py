"""Lets the user's own metric choose among the candidates of `optimize`."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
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
class Scoring:
    """`write` puts a chain's result at `candidate`."""

    score: Score
    write: Callable[[Chain], Report]
    candidate: Path
    has_limits: bool
    has_size: bool
    warnings: list[str] = field(default_factory=list)

    def choose(self, source: Path, search: Chain) -> Optimization:
        original = self._score_of(source)  # One that does not work should cost no search.
        found = self.write(search).optimization
        found.original_score = original
        best, last = self._bisect(found), len(found.candidates) - 1
        if best != found.chosen:
            found.ClearField("assurances")
            found.remark = "no other candidate kept your score." * (best == last)
        found.chosen, found.chain = best, found.candidates[best].chain
        self.warnings += filter(None, [found.remark])
        return found

    def _score_of(self, model: Path) -> float:
        value = self.score(model)
        with contextlib.suppress(TypeError, ValueError):
            if math.isfinite(value):
                return float(value)
        raise error(
            "CHECK_FAILED",
            f"score gave {quote(repr(value))} for {quote(model)}.\nReturn a finite number.",
        )

    def _passes(self, found: Optimization, index: int) -> bool:
        point = found.candidates[index]
        try:
            if index != found.chosen:
                self.write(point.chain)
        except Error as failure:
            if failure.reason == "OUTPUTS_DIFFER":
                return False
            raise
        point.score = self._score_of(self.candidate)
        drop = found.max_drop if found.HasField("max_drop") else _USUAL_DROP
        unit, lost = abs(found.original_score), found.original_score - point.score
        if rises := -lost > max(drop, _MOST_RISE) * unit:
            self.warnings = [
                "a candidate was passed over for a score that is over 5% higher than the "
                "original's. If that is an error rate, return its negative. If it is chance, "
                "score on more data."
            ]
        point.meets_limits = lost <= drop * unit and not rises
        return point.meets_limits

    def _bisect(self, found: Optimization) -> int:
        """The last candidate is exact, and needs no score."""
        index, high = found.chosen, len(found.candidates) - 1
        low = index if self.has_limits or self.has_size else 0  # Those below it fail.
        for _ in range(_MOST_SCORED):
            if low >= high:
                break
            if index == len(found.candidates) - 1 or self._passes(found, index):
                high = index
            elif self.has_size:
                raise error(
                    "CHECK_FAILED",
                    f"the most exact model of this size scores {found.candidates[index].score:g}, "
                    f"and the original {found.original_score:g}.\n"
                    "Allow more with max_size or max_drop.",
                )
            else:
                low = index + 1
            index = (low + high) // 2
        return high
