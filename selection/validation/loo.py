"""Leave-one-out validation: each row is a fold, whose posterior is the draws reweighted.

A fold that repeats the search also gives its row no weight in the search and the projection.
Otherwise a flexible submodel would copy the reference's prediction there, and look as good as it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bambi_horseshoe.arrays import Array, chunks

from ..grouping import Grouping
from ..plan import Advance, Plan, scaled
from ..projection import Fit, FoldFits, Projector, Targets
from ..search.candidates import folds_by
from .held_out import HeldOut
from .importance import Batches
from .places import own_places
from .scores import Scores, mixture
from .workers import run_tasks

SEARCH_NUMBERS = 2**20
SCORING_NUMBERS = 2**22


@dataclass(frozen=True)
class LeaveOneOut:
    projector: Projector
    searching: Grouping
    scoring: Grouping
    batches: Batches
    skipped: Array  # rows that are scored in another way
    landmarks: Array | None

    @property
    def rows(self) -> Array:
        return np.setdiff1d(self.batches.rows, self.skipped)

    def extend(
        self, plan: Plan, known: Array, is_validated: bool, n_jobs: int | None, advance: Advance
    ) -> tuple[Array, Scores, Array]:
        """The rankings of `rows`, their scores at the plan's sizes, and every row's Pareto k."""
        rows = self.rows
        tasks = [
            partial(self._batch, index, plan, known[np.isin(rows, part)], is_validated)
            for index, part in enumerate(self.batches.parts)
        ]
        rankings, scores, pareto_k = zip(*run_tasks(tasks, n_jobs, advance), strict=True)
        return np.concatenate(rankings), Scores.joined(scores), np.concatenate(pareto_k)

    def _batch(
        self, index: int, plan: Plan, known: Array, is_validated: bool, cores: int, advance: Advance
    ) -> tuple[Array, Scores, Array]:
        weights, pareto_k = self.batches.importance(index)
        kept = ~np.isin(self.batches.parts[index], self.skipped)
        rows, weights, projector = self.batches.parts[index][kept], weights[kept], self.projector

        rankings = known
        if known.shape[1] < plan.size:
            rankings = np.empty((len(rows), plan.size), dtype=int)
            size = max(projector.target_size, projector.row_size, len(plan.candidates.free))
            for part in chunks(len(rows), self.searching.size * size, SEARCH_NUMBERS):
                targets = projector.targets(self.searching, weights[part], rows[part])
                report = scaled(advance, 0.5 * len(targets.weights) / len(rows))
                rankings[part] = plan.search(projector, targets, known[part], report)
            advance = scaled(advance, 0.5)

        scores = Scores.empty(projector.family, plan.sizes, len(rows), self.landmarks is not None)
        size = projector.row_size + (projector.target_size if self.scoring.members else 0)
        for part in chunks(len(rows), self.scoring.size * size, SCORING_NUMBERS):
            without = rows[part] if is_validated else None
            targets = projector.targets(self.scoring, weights[part], without)
            report = scaled(advance, len(targets.weights) / len(rows))
            self._score_submodels(
                scores.take(part), rows[part], plan, rankings[part], targets, report
            )
        for part in chunks(len(rows), weights.shape[1] * scores.mean.shape[1]):
            self._score_reference(scores.take(part), rows[part], weights[part])
        return rankings, scores, pareto_k

    def _score_submodels(
        self,
        scores: Scores,
        rows: Array,
        plan: Plan,
        rankings: Array,
        targets: Targets,
        advance: Advance,
    ) -> None:
        """Each distinct set of terms is projected once, whichever folds chose it."""
        starts: dict[int, Fit | None] = {}
        for model, size in enumerate(plan.sizes):
            chosen = (
                frozenset([*plan.candidates.base, *row]) for row in rankings[:, :size].tolist()
            )
            for terms, folds in folds_by(chosen).items():
                own, at = targets.take(folds), rows[folds]
                fits = self.projector.fit_folds(terms, own, starts.get(folds[0]), at)
                starts |= dict.fromkeys(folds.tolist(), fits.start)
                scores.put(model, folds, self._at_own_rows(fits, at, own.weights))
                if scores.place is not None:
                    scores.place[model, folds] = self._places(fits, terms, at)
                advance(len(folds) / len(rows) / len(plan.sizes))

    def _at_own_rows(self, fits: FoldFits, rows: Array, weights: Array) -> tuple[Array, Array]:
        reference = self.projector.reference
        assert fits.eta is not None
        eta = np.moveaxis(fits.eta, 0, 2) + reference.design.offset[rows]
        aux, response = np.moveaxis(fits.aux, 0, 2), reference.response.take(rows)
        return mixture(reference.family, eta, aux, response, weights.T)

    def _places(self, fits: FoldFits, terms: frozenset[int], rows: Array) -> Array:
        basis, offset = self.projector.basis, self.projector.reference.design.offset
        x, coefficients = basis.x[:, basis.columns(terms)], fits.coefficients[:, 0]
        others = coefficients @ x[self.landmarks].T + offset[self.landmarks]
        return own_places(np.vecdot(coefficients, x[rows]) + offset[rows], others)

    def _score_reference(self, scores: Scores, rows: Array, weights: Array) -> None:
        reference = self.projector.reference
        eta, response = reference.eta(rows=rows), reference.response.take(rows)
        scores.put(
            -1, slice(None), mixture(reference.family, eta, reference.aux, response, weights.T)
        )
        if scores.place is not None and self.landmarks is not None:
            others = reference.on(self.landmarks).mean_eta(weights)[:, 0]
            scores.place[-1] = own_places(np.vecdot(weights, eta[:, 0].T), others)

    def stand_in(self, plan: Plan, ranking: Array) -> Scores:
        """Cheap scores for all rows, close to the leave-one-out ones: those of the mean draw."""
        reference, draws = self.projector.reference, self.scoring.draws
        among = None if self.landmarks is None else reference.on(self.landmarks)
        every = HeldOut(reference, reference, 0, among)
        scores = every.score_submodels(self.projector, plan, ranking, Grouping(draws, [draws]))
        eta, aux = self.projector.typical
        every.score_reference(
            scores, replace(reference, coefficients=None, linear_predictor=eta, aux=aux)
        )
        return scores
