"""Folds for which the reference model is fitted again, and searched, without their rows."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.diagnostics import ConvergenceWarning
from bambi_horseshoe.messages import warn

from ..plan import Advance, Plan, scaled
from ..reference import Reference
from .folds import Split
from .held_out import HeldOut
from .scores import Curve, Scores
from .workers import run_tasks

REFIT_SHARE = 0.7  # of a fold's progress


class RefitError(ValueError):
    """The reference model cannot be fitted without some rows."""


class _Fold(NamedTuple):
    curve: Curve
    fitted: Reference | None = None  # kept while the search may go on
    problem: str | None = None


@dataclass
class Refits:
    reference: Reference
    splits: list[Split]
    seed: int
    n_jobs: int | None
    _folds: list[_Fold] = field(init=False)

    def __post_init__(self) -> None:
        self._folds = [_Fold(Curve.blank(1))] * len(self.splits)

    @property
    def rows(self) -> Array:
        """Those that are scored, fold after fold."""
        return np.concatenate([test for _, test in self.splits])

    @property
    def labels(self) -> Array:
        """The fold of each of `rows`."""
        return np.repeat(np.arange(len(self.splits)), [len(test) for _, test in self.splits])

    def extend(self, plan: Plan, ranking: Array | None, advance: Advance) -> tuple[Array, Scores]:
        """Each fold's ranking, and the scores of `rows`. A `ranking` replaces their searches."""
        tasks = []
        for index, (fold, split) in enumerate(zip(self._folds, self.splits, strict=True)):
            if ranking is not None:
                fold = fold._replace(curve=fold.curve._replace(rankings=ranking[None]))
            seed = int(np.random.default_rng([self.seed, index]).integers(2**31))
            whole = self.reference if fold.fitted is None else None
            tasks.append(partial(_extend, whole, fold, split, plan, seed, index))
        self._folds = run_tasks(tasks, self.n_jobs, advance)
        if problems := [fold.problem for fold in self._folds if fold.problem]:
            warn(
                f"{len(problems)} of the {len(tasks)} refits have not converged. {problems[0]} "
                "Refits take their settings from the fit, so fit the model with more draws.",
                ConvergenceWarning,
            )
        rankings, scores = zip(*(fold.curve for fold in self._folds), strict=True)
        return np.concatenate(rankings), Scores.joined(scores)


def _extend(
    reference: Reference | None,
    fold: _Fold,
    split: Split,
    plan: Plan,
    seed: int,
    index: int,
    cores: int,
    advance: Advance,
) -> _Fold:
    (training, test), fitted, problem = split, fold.fitted, None
    if fitted is None:
        assert reference is not None
        try:
            fitted = reference.refit(training, seed, cores)
        except ValueError as error:
            raise RefitError(
                f"The reference model cannot be fitted without the rows of fold {index}: {error} "
                "Use other folds, or cv_method='loo'."
            ) from error
        problem, fitted = fitted.convergence_problem(), fitted.lightened()
        advance(REFIT_SHARE)
        advance = scaled(advance, 1 - REFIT_SHARE)
    curve = HeldOut(fitted.on(training), fitted.on(test), seed).extend(plan, fold.curve, advance)
    return _Fold(curve, fitted if plan.size < plan.largest else None, problem)
