"""K-fold validation: the reference model is refitted, and searched, without each fold's rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.diagnostics import ConvergenceWarning
from bambi_horseshoe.messages import warn

from ..plan import Advance, Plan, scaled
from ..reference import Reference
from .folds import Split
from .held_out import search_and_score
from .scores import Scores
from .workers import run_tasks

REFIT_SHARE = 0.7  # of a fold's progress


class _Fold(NamedTuple):
    ranking: Array
    scores: Scores
    problem: str | None


@dataclass(frozen=True)
class KFold:
    reference: Reference
    plan: Plan
    splits: list[Split]
    seed: int
    ranking: Array | None  # if given, it takes the place of each fold's search

    def run(self, n_jobs: int | None, advance: Advance) -> tuple[Array, Scores, Array]:
        """The folds' rankings, and each row's scores and fold."""
        done = run_tasks(self._fold, len(self.splits), n_jobs, advance)
        if problems := [fold.problem for fold in done if fold.problem]:
            warn(
                f"{len(problems)} of the {len(done)} refits have not converged. {problems[0]} "
                "Refits take their settings from the fit, so fit the model with more draws.",
                ConvergenceWarning,
            )
        tests = [test for _, test in self.splits]
        order = np.argsort(np.concatenate(tests))
        labels = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
        scores = Scores.joined([fold.scores for fold in done])
        return np.array([fold.ranking for fold in done]), scores.take(order), labels[order]

    def _fold(self, index: int, cores: int, advance: Advance) -> _Fold:
        training, test = self.splits[index]
        seed = int(np.random.default_rng([self.seed, index]).integers(2**31))
        try:
            fitted = self.reference.refit(training, seed, cores)
        except ValueError as error:
            raise ValueError(
                f"The reference model cannot be fitted without the rows of fold {index}: {error} "
                "Use other folds, or cv_method='loo'."
            ) from error
        advance(REFIT_SHARE)
        rest = scaled(advance, 1 - REFIT_SHARE)
        ranking, scores = search_and_score(
            fitted.on(training), fitted.on(test), self.plan, seed, rest, self.ranking
        )
        return _Fold(ranking, scores, fitted.convergence_problem())
