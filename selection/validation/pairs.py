"""Which row of each pair is predicted higher, under a model that has seen neither.

Leaving a row out moves the fit against that row's class, so predictions from different folds
cannot be ranked together: under LOO, a constant would have an AUC of 0. A row's *wins* are the
weight of the pairs, of an event and a non-event, that it is in and that are ranked rightly. Ties
count half.
"""

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Family, Response

TIE = 1e-9  # equal rows can differ by rounding


def has_pairs(family: Family) -> bool:
    return family.is_classifier and len(family.classes) <= 2


def events_and_others(response: Response) -> tuple[Array, Array]:
    return response.weights * response.y, response.weights * (response.trials - response.y)


def wins_under_one_model(predictions: Array, response: Response) -> Array:
    events, others = events_and_others(response)
    beats = weight_below(predictions, others)
    return events * beats + others * (events.sum() - weight_below(predictions, events))


def wins_leaving_pairs_out(own: Array, shifts: Array, response: Response) -> Array:
    """From each fold's linear predictor at its own row, and `shifts[j, i]`, by which leaving out
    row j moves that at row i.

    Without both rows, the linear predictor at row i is own[i] + shifts[j, i] to first order. So
    whatever moves two rows alike cancels, and equal rows tie.
    """
    without_both = own[:, None] + shifts.T
    lead = without_both - without_both.T
    is_above = np.where(np.abs(lead) > TIE, lead > 0, 0.5)
    events, others = events_and_others(response)
    return events * (is_above @ others) + others * (events @ is_above)


def weight_below(values: Array, weights: Array) -> Array:
    """The weight of the values below each one, and half that of those equal to it."""
    order, margin = np.argsort(values), TIE * np.minimum(values, 1 - values) + 1e-15 * values
    totals = np.concatenate([[0], weights[order].cumsum()])
    lower = np.searchsorted(values[order], values - margin, "left")
    upper = np.searchsorted(values[order], values + margin, "right")
    return (totals[lower] + totals[upper]) / 2
