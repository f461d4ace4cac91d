"""How servers take turns, and how their results become a ratio."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.cache.servers import Subject


@dataclass(frozen=True)
class Finding:
    """The cache beside a peer. `ratio` is above 1 when the cache does better."""

    name: str
    unit: str
    peer: float
    cached: float
    ratio: float
    target: float

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: int

    def alternate(
        self, subjects: Sequence[Subject], measure: Callable[[Subject], float], repeat: int = 1
    ) -> list[list[float]]:
        """Each subject's results. They take turns, in changing order, to share any drift."""
        results: list[list[float]] = [[] for _ in subjects]
        for turn in range(self.rounds * repeat):
            order = list(enumerate(subjects))
            for position, subject in reversed(order) if turn % 2 else order:
                results[position].append(measure(subject))
        return results


def of_rates(name: str, peer: list[float], cached: list[float], target: float) -> Finding:
    ratio = statistics.median(ours / theirs for ours, theirs in zip(cached, peer))
    return Finding(name, "TPS", statistics.median(peer), statistics.median(cached), ratio, target)


def of_times(name: str, peer: list[float], cached: list[float], target: float) -> Finding:
    """From rates, which for one client are the inverse of its mean latency."""
    rates = of_rates(name, peer, cached, target)
    return Finding(name, "ms", 1000 / rates.peer, 1000 / rates.cached, rates.ratio, target)
