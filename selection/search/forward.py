"""Forward search: add the term that brings the submodel closest to the reference.

Folds that have chosen the same terms so far are searched together. A score test rates all
candidates at once, and only those that it cannot tell from the best are fitted.
"""

from collections.abc import Callable

import numpy as np

from bambi_horseshoe.arrays import Array

from ..projection import Fit, Projector, Targets, Terms
from .candidates import Candidates, folds_by

MOST_FITTED = 12
# Score tests ignore that a new term changes how far the groups are pooled.
MULTILEVEL_MARGIN = 1.5
TIE = 1e-12


def forward_search(
    projector: Projector,
    candidates: Candidates,
    targets: Targets,
    size: int,
    advance: Callable[[float], None],
) -> Array:
    """Each fold's first `size` terms, (F, size). `advance` is given shares of the work."""
    count = len(targets.weights)
    rankings = np.empty((count, size), dtype=int)
    starts: dict[int, Fit] = {}
    for step in range(size):
        chosen = (frozenset([*candidates.base, *row]) for row in rankings[:, :step].tolist())
        for terms, folds in folds_by(chosen).items():
            own = targets.take(folds)
            fit = projector.fit(terms, own.first(), starts.get(folds[0]))
            rankings[folds, step] = _best(projector, terms, fit, candidates.open_to(terms), own)
            starts |= dict.fromkeys(folds.tolist(), fit)
            advance(len(folds) / count / size)
    return rankings


def _best(projector: Projector, terms: Terms, fit: Fit, options: Array, targets: Targets) -> Array:
    if len(options) == 1:
        return options
    contenders = _contenders(projector, terms, fit, options, targets)
    losses = np.where(contenders, 0.0, np.inf)
    contenders &= contenders.sum(axis=1, keepdims=True) > 1
    for option in np.flatnonzero(contenders.any(axis=0)):
        folds = np.flatnonzero(contenders[:, option])
        own = targets.take(folds)
        larger = projector.fit(terms | {int(options[option])}, own.moments, fit)
        losses[folds, option] = own.average(larger.loss)
    lowest = losses.min(axis=1, keepdims=True)
    # Of identical columns, the first wins.
    return options[np.argmax(losses <= lowest + TIE * np.abs(lowest), axis=1)]


def _contenders(
    projector: Projector, terms: Terms, fit: Fit, options: Array, targets: Targets
) -> Array:
    """Which options may be each fold's best, (F, options)."""
    likely, at_most = projector.gains(terms, fit, options, targets)
    is_group = projector.basis.is_group
    if is_group[list(terms)].any():
        at_most = np.maximum(at_most, MULTILEVEL_MARGIN * likely)
    bar = likely.max(axis=1, keepdims=True)
    contenders = np.maximum(at_most, likely) >= bar
    if contenders.sum(axis=1).max() > MOST_FITTED:
        # By both measures, since a rare dummy can be far better than its score test.
        leading = np.zeros_like(contenders)
        for measure in (likely, at_most):
            order = np.argsort(-measure, axis=1, kind="stable")[:, :MOST_FITTED]
            np.put_along_axis(leading, order, True, axis=1)
        contenders &= leading
    return contenders | is_group[options]
