"""The settings of one search, which validation repeats in each fold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bambi_horseshoe.arrays import Array

from .grouping import Grouping
from .projection import Projector, Targets
from .reference import Reference
from .search import SEARCHES, Candidates

type Advance = Callable[[float], None]

# A search that has to go on grows by this factor. Its cost is about the cube of its size.
GROWTH = 1.3
CENSORED_MOMENTS = 12  # the most numbers that stand for a censored row's distribution


def ignore(_: float) -> None:
    """Progress that nobody watches."""


def scaled(advance: Advance, share: float) -> Advance:
    return lambda amount: advance(amount * share)


@dataclass(frozen=True)
class Plan:
    """Rank `size` terms and score the sizes from `first`, since those before it are done."""

    method: str
    candidates: Candidates
    size: int
    largest: int  # how far the search may go on if no size qualifies
    nclusters: int | None
    ndraws_pred: int
    nclusters_pred: int | None
    first: int = 0
    new_groups: tuple[str, ...] = ()  # the groupings whose groups are scored as new ones

    @property
    def sizes(self) -> range:
        return range(self.first, self.size + 1)

    def continued(self) -> "Plan":
        size = min(math.ceil(GROWTH * self.size), self.largest)
        return replace(self, first=self.size + 1, size=size)

    def groupings(self, reference: Reference, seed: int) -> tuple[Grouping, Grouping]:
        """The targets to search with, and those to score with."""
        scoring = Grouping.of(reference, self.ndraws_pred, self.nclusters_pred, seed)
        if self.method == "l1":
            return Grouping.of(reference, 0, 1, seed), scoring
        if self.nclusters in (None, self.nclusters_pred):
            return scoring, scoring
        return Grouping.of(reference, 0, self.nclusters, seed), scoring

    def search(
        self, projector: Projector, targets: Targets, known: Array, advance: Advance
    ) -> Array:
        """Each fold's ranking, (F, size), which starts with the terms that are `known`."""
        if known.shape[1] == self.size:
            advance(1)
            return known
        projector = projector.for_new_groups(self.new_groups)
        return SEARCHES[self.method](projector, self.candidates, targets, known, self.size, advance)

    def memory(self, reference: Reference) -> int:
        """About how many bytes it takes."""
        rows, columns = reference.design.x.shape
        widths = np.array([term.width for term in reference.design.terms])
        largest = np.sort(widths[self.candidates.free])[::-1][: self.size]
        width = int(largest.sum() + widths[list(self.candidates.base)].sum())
        classes = max(len(reference.family.classes), 1)
        searched = min(self.nclusters or self.ndraws_pred, reference.n_draws)
        scored = min(self.nclusters_pred or self.ndraws_pred, reference.n_draws)
        numbers = 4 * rows * columns + 3 * rows * (self.size + 2) * (classes + 2) + 4 * width**2
        if reference.least_squares:
            numbers += 4 * max(searched, scored) * min(rows, columns)
        else:
            moments = CENSORED_MOMENTS if reference.response.censoring.any() else classes
            numbers += 2 * moments * scored * rows + 3 * searched * classes**2 * width * (
                rows + width
            )
        return 8 * numbers
