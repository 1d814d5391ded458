"""Leave-one-out validation: each row is a fold, whose posterior is the draws reweighted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bambi_horseshoe.arrays import Array, chunks

from ..grouping import Grouping
from ..plan import Advance, Plan, scaled
from ..projection import Fit, Projector, Targets
from ..reference import Reference
from ..search.candidates import folds_by
from .held_out import score_submodels
from .importance import Importance, leave_one_out
from .scores import Scores, mixture, score_rows
from .workers import run_tasks

# Folds share work within a batch. Batches do not depend on the workers, so neither do results.
BATCH_NUMBERS = 2**22
SEARCH_NUMBERS = 2**20
# So many fits are scored on each other's rows too, which is quicker than a call for each fold.
FITS_TOGETHER = 200


class LeftOut(NamedTuple):
    rankings: Array
    scores: Scores
    pareto_k: Array


@dataclass(frozen=True)
class Batches:
    """The rows to leave out."""

    reference: Reference
    rows: Array

    @cached_property
    def parts(self) -> list[Array]:
        size = self.reference.n_draws
        return [self.rows[part] for part in chunks(len(self.rows), size, BATCH_NUMBERS)]

    @cached_property
    def first(self) -> Importance:
        return leave_one_out(self.reference, self.parts[0])

    def importance(self, index: int) -> Importance:
        """Only the first batch's is kept, so that memory does not grow with the rows."""
        return leave_one_out(self.reference, self.parts[index]) if index else self.first


@dataclass(frozen=True)
class LeaveOneOut:
    projector: Projector
    plan: Plan
    searching: Grouping
    scoring: Grouping
    batches: Batches
    ranking: Array | None  # if given, it takes the place of each fold's search

    def run(self, n_jobs: int | None, advance: Advance) -> LeftOut:
        done = run_tasks(self._batch, len(self.batches.parts), n_jobs, advance)
        return LeftOut(
            np.concatenate([part.rankings for part in done]),
            Scores.joined([part.scores for part in done]),
            np.concatenate([part.pareto_k for part in done]),
        )

    def _batch(self, index: int, cores: int, advance: Advance) -> LeftOut:
        weights, pareto_k = self.batches.importance(index)
        rows, reference = self.batches.parts[index], self.projector.reference
        rankings = np.empty((len(rows), self.plan.size), dtype=int)
        if self.ranking is None:
            for part in self._parts(len(rows), self.searching.size):
                targets = self.projector.targets(self.searching, weights[part])
                share = 0.5 * len(targets.weights) / len(rows)
                rankings[part] = self.plan.search(self.projector, targets, scaled(advance, share))
        else:
            rankings[:] = self.ranking
            advance(0.5)

        scores = Scores.empty(reference.family, self.plan.size, len(rows))
        for part in self._parts(len(rows), self.scoring.size if self.scoring.members else 0):
            targets = self.projector.targets(self.scoring, weights[part])
            report = scaled(advance, 0.5 * len(targets.weights) / len(rows))
            self._score(scores.take(part), rows[part], rankings[part], targets, report)
        for part in chunks(len(rows), reference.n_draws * scores.mean.shape[1]):
            eta, response = reference.eta(rows=rows[part]), reference.response.take(rows[part])
            values = mixture(reference.family, eta, reference.aux, response, weights[part].T)
            scores.put(-1, part, values)
        return LeftOut(rankings, scores, pareto_k)

    def _parts(self, folds: int, targets: int) -> list[slice]:
        size = max(self.projector.target_size, len(self.plan.candidates.free))
        return list(chunks(folds, targets * size, SEARCH_NUMBERS))

    def _score(
        self, scores: Scores, rows: Array, rankings: Array, targets: Targets, advance: Advance
    ) -> None:
        """Each distinct set of terms is projected once, whichever folds chose it."""
        base, starts = self.plan.candidates.base, dict[int, Fit]()
        size_of_fold = targets.weights.shape[1]
        for size in range(self.plan.size + 1):
            chosen = (frozenset([*base, *row]) for row in rankings[:, :size].tolist())
            for terms, folds in folds_by(chosen).items():
                own = targets.take(folds)
                fit = self.projector.fit(terms, own.moments, starts.get(folds[0]))
                starts |= dict.fromkeys(folds.tolist(), fit.take(slice(size_of_fold)))
                for part, alike, weights in _scored_together(fit, own):
                    scores.put(size, folds[alike], self._at(part, rows[folds[alike]], weights))
                advance(len(folds) / len(rows) / (self.plan.size + 1))

    def _at(self, fit: Fit, rows: Array, weights: Array) -> tuple[Array, Array]:
        reference = self.projector.reference
        x = self.projector.basis.x[rows[:, None], fit.columns]
        eta = fit.coefficients @ x.T + reference.design.offset[rows]
        return mixture(reference.family, eta, fit.aux, reference.response.take(rows), weights)

    def stand_in(self, ranking: Array) -> Scores:
        """Cheap scores for all rows, close to the leave-one-out ones: those of the mean draw."""
        reference, draws = self.projector.reference, self.scoring.draws
        targets = self.projector.targets(Grouping(draws, [draws]))
        scores = score_submodels(self.projector, self.plan, ranking, targets, reference, 0)
        eta, aux = self.projector.typical
        score_rows(
            scores, -1, reference.family, lambda rows: eta[..., rows], aux, reference.response
        )
        return scores


def _scored_together(fit: Fit, targets: Targets) -> Iterator[tuple[Fit, slice, Array]]:
    """Some fits, their folds, and the weight of each fit in each of those folds."""
    count, size = targets.weights.shape
    if targets.shared:
        yield fit, slice(None), targets.weights.T
        return
    for folds in chunks(count, size, FITS_TOGETHER):
        weights = targets.weights[folds]
        own = weights[:, :, None] * np.eye(len(weights))[:, None]
        yield fit.take(slice(folds.start * size, folds.stop * size)), folds, np.concatenate(own)
