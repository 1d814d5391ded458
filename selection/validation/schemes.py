"""The three ways to run a search and score it, and the choice between them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.messages import warn
from bambi_horseshoe.progress import progress_bar

from ..plan import Plan, scaled
from ..projection import search_projector
from ..reference import Reference
from ..statistics import Evidence
from .folds import make_folds
from .held_out import search_and_score
from .importance import HIGH_K
from .kfold import KFold
from .loo import Batches, LeaveOneOut

MOST_UNRELIABLE = 0.1  # the share of rows with a high Pareto k that "auto" accepts
FULL_SEARCH_SHARE = 0.05  # of the progress


class Findings(NamedTuple):
    cv_method: str | None
    ranking: Array
    fold_rankings: Array | None
    evidence: Evidence
    labels: pd.Index  # of the scored rows
    fold: Array
    pareto_k: Array | None = None


class Validation(NamedTuple):
    reference: Reference
    plan: Plan
    seed: int
    progressbar: bool
    validate_search: bool = False
    n_jobs: int | None = None

    def on(self, test: Reference) -> Findings:
        with progress_bar("Searching", 1, self.progressbar) as advance:
            ranking, scores = search_and_score(self.reference, test, self.plan, self.seed, advance)
        rows = np.arange(len(test.index))
        evidence = Evidence(test.family, test.response, rows, scores)
        return Findings(None, ranking, None, evidence, test.index, 0 * rows)

    def automatic(self, count: int) -> Findings:
        """LOO, unless its weights are unreliable and K-fold is possible."""
        batches = self.batches(None)
        total, high = len(batches.rows), 0
        if self.reference.can_refit:
            with progress_bar("Checking importance weights", total, self.progressbar) as advance:
                for index, rows in enumerate(batches.parts):
                    high += int(np.sum(batches.importance(index).pareto_k > HIGH_K))
                    advance(len(rows))
        if high <= MOST_UNRELIABLE * total:
            return self.loo(batches)
        count = min(count, total)
        warn(
            f"Pareto k is above {HIGH_K} in {high:,} of {total:,} rows, so leave-one-out scores "
            f"would be optimistic. Switching to {count}-fold cross-validation, which refits the "
            f"model {count} times. Pass cv_method='kfold' to go there directly."
        )
        return self.kfold(None, count)

    def batches(self, nloo: int | None) -> Batches:
        rows = np.arange(len(self.reference.index))
        if nloo is not None and nloo < len(rows):
            rows = np.sort(np.random.default_rng(self.seed).choice(rows, nloo, replace=False))
        return Batches(self.reference, rows)

    def loo(self, batches: Batches) -> Findings:
        reference, plan, rows = self.reference, self.plan, batches.rows
        with progress_bar("Leave-one-out", 1, self.progressbar) as advance:
            projector = search_projector(reference)
            searching, scoring = plan.groupings(reference, self.seed)
            targets = projector.targets(searching)
            ranking = plan.search(projector, targets, scaled(advance, FULL_SEARCH_SHARE))[0]
            fixed = None if self.validate_search else ranking
            folds = LeaveOneOut(projector, plan, searching, scoring, batches, fixed)
            stand_in = folds.stand_in(ranking) if len(rows) < len(reference.index) else None
            done = folds.run(self.n_jobs, scaled(advance, 1 - FULL_SEARCH_SHARE))
        if high := int(np.sum(done.pareto_k > HIGH_K)):
            remedy = "" if reference.can_refit else " Give reference_model a refit function for it."
            warn(
                f"Pareto k is above {HIGH_K} in {high:,} of {len(rows):,} rows, so their "
                f"leave-one-out scores may be optimistic. cv_method='kfold' avoids that.{remedy}"
            )
        return Findings(
            "loo",
            ranking,
            done.rankings if self.validate_search else None,
            Evidence(reference.family, reference.response, rows, done.scores, stand_in),
            reference.index[rows],
            np.arange(len(rows)),
            done.pareto_k,
        )

    def kfold(self, folds: Any, count: int) -> Findings:
        reference, plan = self.reference, self.plan
        if not reference.can_refit:
            raise ValueError(
                "K-fold cross-validation has to refit the reference model. Give reference_model a "
                "refit function, or use cv_method='loo'."
            )
        splits = make_folds(reference, folds, count, self.seed)
        with progress_bar(f"{len(splits)}-fold cross-validation", 1, self.progressbar) as advance:
            projector = search_projector(reference)
            targets = projector.targets(plan.groupings(reference, self.seed)[0])
            ranking = plan.search(projector, targets, scaled(advance, FULL_SEARCH_SHARE))[0]
            del projector, targets
            refits = KFold(
                reference, plan, splits, self.seed, None if self.validate_search else ranking
            )
            rankings, scores, fold = refits.run(self.n_jobs, scaled(advance, 1 - FULL_SEARCH_SHARE))
        evidence = Evidence(reference.family, reference.response, np.arange(len(fold)), scores)
        fold_rankings = rankings if self.validate_search else None
        return Findings("kfold", ranking, fold_rankings, evidence, reference.index, fold)
