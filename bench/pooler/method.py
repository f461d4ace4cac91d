"""How ratios are made to repeat where absolute figures do not.

The contenders take turns in short slices, in a new order each round. A ratio is taken within a
round, so both of its figures saw the same machine, and the median over the rounds is reported.
"""

import random
import statistics
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bench.pooler.experiments import Sample, Turn
from bench.pooler.lines import Line
from bench.pooler.stage import Contender, Stage
from harness.pooler import pooler_binary

DIRECT = "Direct"


@dataclass(frozen=True)
class Result:
    rounds: list[dict[str, Sample]]  # In each, a sample by contender.
    names: list[str]
    baseline: str | None  # None if no peer can run the line.

    def median(self, name: str, figure: str) -> float | None:
        values = [each[name][figure] for each in self.rounds if figure in each[name]]
        return statistics.median(values) if values else None

    def ratios(self, name: str, figure: str) -> list[float]:
        """To the baseline, one for each round in which both have the figure."""
        return [
            each[name][figure] / each[self.baseline][figure]
            for each in self.rounds
            if self.baseline and figure in each[name] and each[self.baseline].get(figure)
        ]


def _add_latency(samples: dict[str, Sample]) -> None:
    """With one client, a round trip takes the inverse of the rate."""
    for name, sample in samples.items():
        if name != DIRECT:
            sample["added latency"] = 1 / sample["rate"] - 1 / samples[DIRECT]["rate"]


def measure(
    stage: Stage, line: Line, peers: Sequence[Contender], rounds: int, before: Contender
) -> Result:
    """The baseline is the first peer that can run the line, unless that is against `before`."""
    if line.against_before:
        peers = [before]
    ours = [Contender(name, pooler_binary(), own) for name, own in line.variants.items()]
    able = [peer for peer in peers if peer.pools_prepared_statements or not line.prepares]
    contenders = ours if line.against_itself else [*able, *ours]
    baseline = contenders[0].name if able or line.against_itself else None

    with ExitStack() as running:
        turns: dict[str, Turn] = {}
        among_builds = line.against_itself or line.against_before
        if not among_builds and (direct := line.experiment.direct(stage)):
            turns[DIRECT] = direct
        for contender in contenders:
            experiment = (contender.name == baseline and line.against_itself) or line.experiment
            turns[contender.name] = running.enter_context(experiment.pooled(stage, contender))

        result = Result([], list(turns), baseline)
        for number in range(rounds):
            if sys.stderr.isatty():
                print(f"round {number + 1} of {rounds}", end="\r", file=sys.stderr)
            samples = {name: turns[name]() for name in random.sample(result.names, len(turns))}
            if any(goal.figure == "added latency" for goal in line.goals):
                _add_latency(samples)
            result.rounds.append(samples)
    if line.against_direct:
        return replace(result, baseline=DIRECT)
    if line.against_best:
        best = max(result.names[:-1], key=lambda name: result.median(name, "rate") or 0)
        return replace(result, baseline=best)
    return result
