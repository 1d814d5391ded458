"""Predictive statistics, their differences from the reference model's, and standard errors.

Each statistic is a smooth function of the mean of one value for each row. So one formula gives
every standard error, and one difference estimator serves when only some rows were left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Family, Response

from .storage import storable
from .validation.scores import Scores


@storable
@dataclass(frozen=True, eq=False)
class Evidence:
    """What was observed, and how each model predicted it."""

    family: Family
    response: Response  # of all rows
    rows: Array  # those that have `scores`
    scores: Scores
    stand_in: Scores | None = None  # for all rows, if only some have scores

    @property
    def everywhere(self) -> Scores:
        return self.scores if self.stand_in is None else self.stand_in


class Estimates(NamedTuple):
    """For each size and then the reference model."""

    value: Array
    se: Array
    diff: Array
    diff_se: Array


def _log_density(evidence: Evidence, scores: Scores, response: Response) -> Array:
    return scores.elpd * len(evidence.response.y)


def _mean_log_density(evidence: Evidence, scores: Scores, response: Response) -> Array:
    weights = evidence.response.weights
    return _ratio(scores.elpd, response.weights, evidence.everywhere.elpd, weights)


def _ratio(top: Array, bottom: Array, all_top: Array, all_bottom: Array) -> Array:
    """Values whose mean is the ratio of two means, to first order around that of all rows."""
    ratio = all_top.mean(axis=-1, keepdims=True) / all_bottom.mean()
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(ratio), ratio + (top - ratio * bottom) / all_bottom.mean(), top)


def _squares(scores: Scores, response: Response) -> Array:
    return response.counts * (response.per_trial - scores.mean[:, 0]) ** 2


def _squared_error(evidence: Evidence, scores: Scores, response: Response) -> Array:
    everywhere = _squares(evidence.everywhere, evidence.response)
    return _ratio(_squares(scores, response), response.counts, everywhere, evidence.response.counts)


def _explained(evidence: Evidence, scores: Scores, response: Response) -> Array:
    whole = evidence.response
    centre = np.average(whole.per_trial, weights=whole.counts)
    own, total = (part.counts * (part.per_trial - centre) ** 2 for part in (response, whole))
    return 1 - _ratio(_squares(scores, response), own, _squares(evidence.everywhere, whole), total)


def _hits(scores: Scores, response: Response) -> Array:
    if scores.mean.shape[1] > 1:
        return response.weights * (scores.mean.argmax(axis=1) == response.y)
    failures = response.trials - response.y
    return response.weights * np.where(scores.mean[:, 0] > 0.5, response.y, failures)


def _accuracy(evidence: Evidence, scores: Scores, response: Response) -> Array:
    everywhere = _hits(evidence.everywhere, evidence.response)
    return _ratio(_hits(scores, response), response.counts, everywhere, evidence.response.counts)


def _area(evidence: Evidence, scores: Scores, response: Response) -> Array:
    """From each row's place among the other class (DeLong and others, 1988)."""
    whole, values = evidence.response, []
    events, others = whole.weights * whole.y, whole.weights * (whole.trials - whole.y)
    for own, everywhere in zip(scores.mean[:, -1], evidence.everywhere.mean[:, -1], strict=True):
        area = _share_below(everywhere, everywhere, others) @ events / events.sum()
        beats = (_share_below(own, everywhere, others) - area) * response.y / events.mean()
        beaten = (1 - _share_below(own, everywhere, events) - area) / others.mean()
        values.append(area + response.weights * (beats + beaten * (response.trials - response.y)))
    return np.array(values)


def _share_below(points: Array, values: Array, weights: Array) -> Array:
    """Ties count half."""
    order = np.argsort(values)
    shares = np.concatenate([[0], weights[order].cumsum()]) / weights.sum()
    lower, upper = (np.searchsorted(values[order], points, side) for side in ("left", "right"))
    return (shares[lower] + shares[upper]) / 2


def _lacks_nothing(evidence: Evidence) -> str | None:
    return None


def _lacks_mean(evidence: Evidence) -> str | None:
    if evidence.family.classes:
        return "classes have no mean. Use 'acc' or 'elpd'"
    if evidence.response.censoring.any():
        return "the error of a censored response is unknown. Use 'elpd' or 'mlpd'"
    return None


def _lacks_spread(evidence: Evidence) -> str | None:
    constant = np.ptp(evidence.response.per_trial) == 0
    return _lacks_mean(evidence) or ("the response is constant. Use 'mse'" if constant else None)


def _lacks_classes(evidence: Evidence) -> str | None:
    if evidence.family.is_classifier:
        return None
    return f"the {evidence.family.name} family has no classes. Use 'elpd' or 'rmse'"


def _lacks_two_classes(evidence: Evidence) -> str | None:
    response = evidence.response
    if lack := _lacks_classes(evidence):
        return lack
    if len(evidence.family.classes) > 2:
        return "there are more than two classes. Use 'acc' or 'elpd'"
    if not 0 < response.weights @ response.y < response.counts.sum():
        return "the scored rows have only one class. Use 'acc' or 'elpd'"
    return None


class Statistic(NamedTuple):
    values: Callable[[Evidence, Scores, Response], Array]  # (models, rows)
    obstacle: Callable[[Evidence], str | None] = _lacks_nothing
    sign: int = 1  # -1 if lower is better
    # The function of the mean, and its derivative.
    outer: Callable[[Array], tuple[Array, Array]] = lambda mean: (mean, np.ones_like(mean))


STATISTICS = {
    "elpd": Statistic(_log_density),
    "mlpd": Statistic(_mean_log_density),
    "gmpd": Statistic(_mean_log_density, outer=lambda mean: (np.exp(mean), np.exp(mean))),
    "mse": Statistic(_squared_error, _lacks_mean, -1),
    "rmse": Statistic(_squared_error, _lacks_mean, -1, lambda m: (np.sqrt(m), 0.5 / np.sqrt(m))),
    "R2": Statistic(_explained, _lacks_spread),
    "acc": Statistic(_accuracy, _lacks_classes),
    "auc": Statistic(_area, _lacks_two_classes),
}


def estimate(evidence: Evidence, name: str) -> Estimates:
    statistic = STATISTICS[name]
    if obstacle := statistic.obstacle(evidence):
        raise ValueError(f"{name!r} does not apply here, because {obstacle}.")
    rows = evidence.rows
    with np.errstate(all="ignore"):
        exact = statistic.values(evidence, evidence.scores, evidence.response.take(rows))
        rough = exact
        if evidence.stand_in is not None:
            rough = statistic.values(evidence, evidence.stand_in, evidence.response)
        value, slope = statistic.outer(_mean(exact, rough, rows))
        exact, rough = exact * slope[:, None], rough * slope[:, None]
        diff_se = _standard_error(exact - exact[-1], rough - rough[-1], rows)
        return Estimates(value, _standard_error(exact, rough, rows), value - value[-1], diff_se)


def _mean(exact: Array, rough: Array, rows: Array) -> Array:
    """The difference estimator (Magnusson and others, 2020)."""
    if exact.shape == rough.shape:
        return exact.mean(axis=1)
    return rough.mean(axis=1) + (exact - rough[:, rows]).mean(axis=1)


def _standard_error(exact: Array, rough: Array, rows: Array) -> Array:
    """From having only these data, and from having left out only some of their rows."""
    sampled, total = exact.shape[1], rough.shape[1]
    centre = _mean(exact, rough, rows)[:, None]
    variance = _mean((exact - centre) ** 2, (rough - centre) ** 2, rows) / (total - 1)
    if sampled < total:
        variance = np.where(variance > 0, variance, exact.var(axis=1, ddof=1) / total)
        variance += (exact - rough[:, rows]).var(axis=1, ddof=1) * (1 / sampled - 1 / total)
    return np.sqrt(variance)
