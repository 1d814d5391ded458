"""The three ways to run a search and score it. Each can go on from where it stopped."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.limits import has_memory
from bambi_horseshoe.messages import warn
from bambi_horseshoe.progress import progress_bar

from ..plan import Advance, Plan, scaled
from ..projection import search_projector
from ..reference import Reference
from ..size_rule import SizeRule
from ..statistics import Evidence
from .folds import Folds, dealt_out
from .groups import Scope, groupings_of, is_nested, scope_of
from .held_out import HeldOut
from .importance import HIGH_K, Batches
from .loo import LeaveOneOut
from .places import landmarks_of
from .refits import RefitError, Refits
from .scores import Curve, Scores

FULL_SEARCH_SHARE = 0.05  # of the progress


class Findings(NamedTuple):
    cv_method: str | None
    ranking: Array
    fold_rankings: Array | None
    evidence: Evidence
    labels: pd.Index  # of the scored rows
    scope: Scope
    pareto_k: Array | None = None
    refitted: Array | None = None


class ScoredRows(NamedTuple):
    rows: Array
    rankings: Array  # of each row's fold
    scores: Scores


class Scheme(Protocol):
    title: str

    def extend(self, plan: Plan, advance: Advance) -> Findings:
        """All that is found up to the plan's size."""


@dataclass(frozen=True)
class Validation:
    """What all cross-validations are given."""

    reference: Reference
    seed: int
    validate_search: bool
    n_jobs: int | None


def until_a_size_qualifies(
    scheme: Scheme, reference: Reference, plan: Plan, progressbar: bool
) -> Findings:
    title = scheme.title
    while True:
        with progress_bar(title, 1, progressbar) as advance:
            findings = scheme.extend(plan, advance)
        if plan.size == plan.largest or SizeRule().first(findings.evidence) is not None:
            return findings
        plan = plan.continued()
        if not has_memory(plan.memory(reference)):
            return findings
        title = f"Searching on, to {plan.size} terms"


class OneSearch:
    """Scored on given rows."""

    title = "Searching"

    def __init__(self, training: Reference, test: Reference, seed: int) -> None:
        self.held_out, self.curve = HeldOut(training, test, seed), Curve.blank(1)
        groupings = groupings_of(test.design)
        new = [name for name, codes in groupings.items() if codes.max() < 0]
        scope, self.groups = scope_of(groupings, new)
        partly_new = [name for name in scope.known if groupings[name].min() < 0]
        self.scope = scope._replace(new=(*scope.new, *partly_new))

    def extend(self, plan: Plan, advance: Advance) -> Findings:
        plan, test = replace(plan, new_groups=self.scope.new), self.held_out.test
        self.curve = rankings, scores = self.held_out.extend(plan, self.curve, advance)
        assert scores is not None
        rows = np.arange(len(test.index))
        evidence = Evidence(test.family, test.response, rows, scores, 0 * rows, groups=self.groups)
        return Findings(None, rankings[0], None, evidence, test.index, self.scope)


class KFold:
    def __init__(self, validation: Validation, folds: Folds) -> None:
        self.validation, self.whole = validation, Curve.blank(1).rankings
        self.title = f"{len(folds.splits)}-fold cross-validation"
        self.refits = Refits(validation.reference, folds.splits, validation.seed, validation.n_jobs)
        self.order = np.argsort(self.refits.rows)
        self.fold, groupings = (
            self.refits.labels[self.order],
            groupings_of(validation.reference.design),
        )
        nested = [name for name, codes in groupings.items() if is_nested(codes, self.fold)]
        self.scope, self.groups = scope_of(groupings, nested, folds.groups)

    def extend(self, plan: Plan, advance: Advance) -> Findings:
        reference, validated = self.validation.reference, self.validation.validate_search
        plan = replace(plan, new_groups=self.scope.new)
        self._search_all_rows(plan, scaled(advance, FULL_SEARCH_SHARE))
        fixed, rest = None if validated else self.whole[0], scaled(advance, 1 - FULL_SEARCH_SHARE)
        rankings, scores = self.refits.extend(plan, fixed, rest)
        rows, scores = np.arange(len(self.fold)), scores.take(self.order)
        evidence = Evidence(
            reference.family, reference.response, rows, scores, self.fold, groups=self.groups
        )
        fold_rankings = rankings if validated else None
        return Findings(
            "kfold", self.whole[0], fold_rankings, evidence, reference.index, self.scope
        )

    def _search_all_rows(self, plan: Plan, advance: Advance) -> None:
        # The projector is not kept, since the refits need the memory.
        reference = self.validation.reference
        projector = search_projector(reference)
        targets = projector.targets(plan.groupings(reference, self.validation.seed)[0])
        self.whole = plan.search(projector, targets, self.whole, advance)


class Loo:
    """Rows whose weights are `unreliable` are dealt into at most `count` refits."""

    title = "Leave-one-out"
    stand_in: Scores | None

    def __init__(
        self, validation: Validation, plan: Plan, batches: Batches, unreliable: Array, count: int
    ) -> None:
        reference, seed = validation.reference, validation.seed
        self.validation, self.stand_in = validation, None
        self.whole, self.curve = Curve.blank(1).rankings, Curve.blank(len(batches.rows))
        projector, landmarks = search_projector(reference), landmarks_of(reference)
        searching, scoring = plan.groupings(reference, seed)
        self.weighted = LeaveOneOut(projector, searching, scoring, batches, unreliable, landmarks)
        splits = dealt_out(unreliable, count, len(reference.index))
        self.refits = Refits(reference, splits, seed, validation.n_jobs, landmarks)

    def extend(self, plan: Plan, advance: Advance) -> Findings:
        reference, rows = self.validation.reference, self.weighted.batches.rows
        projector, first = self.weighted.projector, scaled(advance, FULL_SEARCH_SHARE)
        self.whole = plan.search(
            projector, projector.targets(self.weighted.searching), self.whole, first
        )
        if len(rows) < len(reference.index):
            self.stand_in = self.weighted.stand_in(plan, self.whole[0]).after(self.stand_in)

        advance = scaled(advance, (1 - FULL_SEARCH_SHARE) / (2 if self.refits.splits else 1))
        parts = self._refit(plan, advance)
        by_weights, pareto_k = self._reweight(plan, advance)
        scored, rankings, scores = zip(by_weights, *parts, strict=True)
        order, fold = np.argsort(np.concatenate(scored)), np.arange(len(rows))
        joined = Scores.joined(scores).take(order)
        return Findings(
            "loo",
            self.whole[0],
            np.concatenate(rankings)[order] if self.validation.validate_search else None,
            Evidence(reference.family, reference.response, rows, joined, fold, self.stand_in),
            reference.index[rows],
            Scope(known=tuple(groupings_of(reference.design))),
            pareto_k,
            np.isin(rows, self.weighted.skipped),
        )

    def _reweight(self, plan: Plan, advance: Advance) -> tuple[ScoredRows, Array]:
        """The rows that their weights can score, and every row's Pareto k."""
        rows, validated = self.weighted.rows, self.validation.validate_search
        known = self.curve.rankings[: len(rows)] if validated else self.whole.repeat(len(rows), 0)
        rankings, scores, pareto_k = self.weighted.extend(
            plan, known, validated, self.validation.n_jobs, advance
        )
        scores = scores.after(self.curve.scores)
        self.curve = Curve(rankings, scores)
        return ScoredRows(rows, rankings, scores), pareto_k

    def _refit(self, plan: Plan, advance: Advance) -> list[ScoredRows]:
        """The other rows, if there are any. If a refit fails, they go back to their weights."""
        if not len(self.weighted.skipped):
            return []
        try:
            rankings, scores = self.refits.extend(plan, None, advance)
        except RefitError as error:
            warn(
                "The reference model cannot be fitted without the rows whose Pareto k is above "
                f"{HIGH_K}, so they are scored by their weights. {error.__cause__}"
            )
            self.weighted = replace(self.weighted, skipped=np.arange(0))
            return []
        return [ScoredRows(self.refits.rows, rankings[self.refits.labels], scores)]
