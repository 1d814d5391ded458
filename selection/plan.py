"""The settings of one search, which validation repeats in each fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bambi_horseshoe.arrays import Array

from .grouping import Grouping
from .projection import Projector, Targets
from .reference import Reference
from .search import SEARCHES, Candidates

type Advance = Callable[[float], None]


def ignore(_: float) -> None:
    """Progress that nobody watches."""


def scaled(advance: Advance, share: float) -> Advance:
    return lambda amount: advance(amount * share)


@dataclass(frozen=True)
class Plan:
    method: str
    candidates: Candidates
    size: int
    nclusters: int | None
    ndraws_pred: int
    nclusters_pred: int | None

    def groupings(self, reference: Reference, seed: int) -> tuple[Grouping, Grouping]:
        """The targets to search with, and those to score with."""
        scoring = Grouping.of(reference, self.ndraws_pred, self.nclusters_pred, seed)
        if self.method == "l1":
            return Grouping.of(reference, 0, 1, seed), scoring
        if self.nclusters in (None, self.nclusters_pred):
            return scoring, scoring
        return Grouping.of(reference, 0, self.nclusters, seed), scoring

    def search(self, projector: Projector, targets: Targets, advance: Advance) -> Array:
        """Each fold's ranking, (F, size)."""
        if self.size == 0:
            return np.empty((len(targets.weights), 0), dtype=int)
        return SEARCHES[self.method](projector, self.candidates, targets, self.size, advance)
