"""Where a left-out row stands among all rows, under the one model that has not seen it.

Leaving a row out moves the fit against that row's class, so predictions from different folds
cannot be ranked together: a constant would have an AUC of 0. A row's place, the share of rows
that its own fold predicts lower, is the same whatever that fold's level and scale are.
"""

import numpy as np

from bambi_horseshoe.arrays import Array

from ..grouping import evenly_spaced
from ..reference import Reference

MOST_LANDMARKS = 2000
TIE = 1e-12  # equal rows can differ by rounding


def landmarks_of(reference: Reference) -> Array | None:
    """The rows to compare with, if the response has an AUC."""
    if not reference.family.is_classifier or len(reference.family.classes) > 2:
        return None
    return evenly_spaced(len(reference.index), MOST_LANDMARKS)


def own_places(own: Array, others: Array) -> Array:
    """From each fold's linear predictor at its row, (F,), and at the landmarks, (F, L)."""
    margin = TIE * (1 + np.abs(own))
    lower, upper = (others < (own + side * margin)[:, None] for side in (-1, 1))
    return (lower.sum(axis=1) + upper.sum(axis=1)) / (2 * others.shape[1])


def places_among(own: Array, others: Array) -> Array:
    """The same for rows that one model predicts."""
    return weight_below(own, others, np.ones(len(others))) / len(others)


def weight_below(points: Array, values: Array, weights: Array) -> Array:
    """The weight of the values below each point. Ties count half."""
    order, margin = np.argsort(values), TIE * np.abs(points)
    totals = np.concatenate([[0], weights[order].cumsum()])
    lower = np.searchsorted(values[order], points - margin, "left")
    upper = np.searchsorted(values[order], points + margin, "right")
    return (totals[lower] + totals[upper]) / 2
