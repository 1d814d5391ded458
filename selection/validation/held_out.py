"""Score a ranking's submodels on given rows."""

import math

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.design import Design, Draws

from ..plan import Advance, Plan, ignore, scaled
from ..projection import Projector, Targets, search_projector
from ..reference import Reference
from .scores import Scores, score_rows

# The effects of a new group are integrated out with at least this many draws.
NEW_GROUP_DRAWS = 400


def search_and_score(
    training: Reference,
    test: Reference,
    plan: Plan,
    seed: int,
    advance: Advance = ignore,
    ranking: Array | None = None,
) -> tuple[Array, Scores]:
    """A given `ranking` takes the place of the search."""
    projector = search_projector(training)
    searching, scoring = plan.groupings(training, seed)
    targets = projector.targets(scoring)
    if ranking is None:
        searched = targets if searching is scoring else projector.targets(searching)
        ranking = plan.search(projector, searched, scaled(advance, 0.5))[0]
    scores = score_submodels(projector, plan, ranking, targets, test, seed, scaled(advance, 0.5))
    score_rows(scores, -1, test.family, lambda rows: test.eta(rows=rows), test.aux, test.response)
    return ranking, scores


def score_submodels(
    projector: Projector,
    plan: Plan,
    ranking: Array,
    targets: Targets,
    test: Reference,
    seed: int,
    advance: Advance = ignore,
) -> Scores:
    """The reference model's scores are left for the caller to fill in."""
    basis, fit = projector.basis, None
    scores = Scores.empty(test.family, plan.size, len(test.index))
    for size in range(plan.size + 1):
        terms = [*plan.candidates.base, *ranking[:size].tolist()]
        fit = projector.fit(frozenset(terms), targets.moments, fit)
        design = test.design.select(basis.terms[term].name for term in terms[basis.has_intercept :])
        has_new_groups = design.new_groups or basis.is_empty[fit.columns].any()
        repeats = math.ceil(NEW_GROUP_DRAWS / len(fit.loss)) if has_new_groups else 1
        index = np.tile(np.arange(len(fit.loss)), repeats)
        rng = np.random.default_rng(seed)  # alike for all sizes, which keeps the curve smooth
        draws = projector.draws(terms, fit.take(index), rng)

        def eta_of(rows: slice, design: Design = design, draws: Draws = draws) -> Array:
            return design.take(rows).predictor(draws, np.random.default_rng(seed))

        weights = targets.weights[0, index] / repeats
        score_rows(scores, size, test.family, eta_of, draws.aux, test.response, weights)
        advance(1 / (plan.size + 1))
    return scores
