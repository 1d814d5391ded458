"""Overdispersed counts, with variance mu + mu² / alpha."""

from typing import Any

import numpy as np
from scipy import special, stats

from ..arrays import Array
from .base import Curvature, Family, Moments, Response, each_parameter
from .binomial import logistic_kernel

# log Γ(y + α) - log Γ(α) - log y! = ∫ (exp(-s) - exp(-αs)) (1 - exp(-ys)) / (1 - exp(-s)) d log s.
# The expectation of exp(-ys) has a closed form, and on this grid the trapezoid rule is good to
# eight digits, so the projection of alpha needs no sum over counts.
STEP = 0.5
NODES = np.exp(np.arange(-28, 10, STEP))


class NegativeBinomial(Family):
    name = "negativebinomial"
    parameters = ("alpha",)
    is_discrete = True

    def distribution(self, eta: Array, aux: Array, trials: Array) -> tuple[Any, dict[str, Array]]:
        (alpha,) = each_parameter(aux)
        return stats.nbinom, {"n": alpha, "p": alpha / (alpha + self.link.mean(eta[:, 0]))}

    def uncensored_log_density(self, eta: Array, aux: Array, response: Response) -> Array:
        y, (alpha,) = response.y, each_parameter(aux)
        log_odds = self.link.log_and_mean(eta[:, 0])[0] - np.log(alpha)
        # Rows with the same count and alpha share the costly part.
        values, inverse = np.unique(y, return_inverse=True) if aux.ndim == 2 else (y, slice(None))
        ways = -np.log(values + alpha) - special.betaln(values + 1, alpha)
        return ways[:, inverse] + logistic_kernel(log_odds, y, y + alpha)

    def moments(self, eta: Array, aux: Array, counts: Array) -> Moments:
        mean = self.link.mean(eta)
        # Outside this range the integrand no longer changes with s.
        nodes, inverse = np.unique(NODES.clip(1e-8 / mean.max(), 30), return_inverse=True)
        alpha = aux[:, :, None]
        odds = mean / alpha
        totals = [
            -np.vecdot(np.expm1(-alpha * np.log1p(odds * reach)), counts) / reach
            for reach in -np.expm1(-nodes)
        ]
        return Moments(mean, STEP * np.column_stack(totals)[:, inverse])

    def expected(self, eta: Array, aux: Array, target: Moments, counts: Array) -> Curvature:
        log_mean, mean = self.link.log_and_mean(eta)
        y, alpha = target.rows, aux[:, :, None]
        log_odds = log_mean - np.log(alpha)
        log_share = -np.log1p(mean / alpha)
        share = alpha / (mean + alpha)
        scaled = aux * NODES
        decay = np.exp(-scaled) * target.totals
        value = np.vecdot(y * log_odds + (y + alpha) * log_share, counts)[:, 0]
        value += target.totals @ np.exp(-NODES) - decay.sum(axis=1)
        surplus = (mean - y) * share
        score = np.vecdot(alpha * log_share + surplus, counts) + np.vecdot(scaled, decay)[:, None]
        weight = np.vecdot(scaled**2, decay)[:, None] - np.vecdot((mean - surplus) * share, counts)
        information = counts * share / np.maximum(mean, 1e-300)
        return Curvature(
            value,
            *self._along_link(eta, mean, (y - mean) * information, information),
            score,
            # Concave near the optimum only.
            np.maximum(weight - score, np.abs(score) / 2 + 1e-6)[:, :, None],
        )
