"""Overdispersed counts, with variance mu + mu² / alpha."""

from typing import Any

import numpy as np
from scipy import special, stats

from ..arrays import Array
from .base import Curvature, Family, Moments, Response
from .binomial import logistic_kernel

# log Γ(y + α) - log Γ(α) - log y! = ∫ (exp(-s) - exp(-αs)) (1 - exp(-ys)) / (1 - exp(-s)) d log s.
# The expectation of exp(-ys) has a closed form, and on this grid the trapezoid rule is good to
# eight digits, so the projection of alpha needs no sum over counts.
STEP = 0.5
NODES = np.exp(np.arange(-28, 10, STEP))


class NegativeBinomial(Family):
    name = "negativebinomial"
    parameters = ("alpha",)

    def distribution(self, eta: Array, aux: Array, trials: Array) -> tuple[Any, dict[str, Array]]:
        return stats.nbinom, {"n": aux, "p": aux / (aux + self.link.mean(eta[:, 0]))}

    def uncensored_log_density(self, eta: Array, aux: Array, response: Response) -> Array:
        y = response.y
        log_odds = self.link.log_and_mean(eta[:, 0])[0] - np.log(aux)
        values, inverse = np.unique(y, return_inverse=True)
        ways = -np.log(values + aux) - special.betaln(values + 1, aux)
        return ways[:, inverse] + logistic_kernel(log_odds, y, y + aux)

    def moments(self, eta: Array, aux: Array, counts: Array) -> Moments:
        mean = self.link.mean(eta)
        # Outside this range the integrand no longer changes with s.
        nodes, inverse = np.unique(NODES.clip(1e-8 / mean.max(), 30), return_inverse=True)
        odds = mean[:, 0] / aux
        totals = [
            -np.expm1(-aux * np.log1p(odds * reach)) @ counts / reach for reach in -np.expm1(-nodes)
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
        value = (y * log_odds + (y + alpha) * log_share)[:, 0] @ counts
        value += target.totals @ np.exp(-NODES) - decay.sum(axis=1)
        surplus = (mean - y) * share
        score = (alpha * log_share + surplus) @ counts + (scaled * decay).sum(1, keepdims=True)
        weight = (scaled**2 * decay).sum(1, keepdims=True) - ((mean - surplus) * share) @ counts
        information = counts * share / np.maximum(mean, 1e-300)
        return Curvature(
            value,
            *self._along_link(eta, mean, (y - mean) * information, information),
            score,
            # Concave near the optimum only.
            np.maximum(weight - score, np.abs(score) / 2 + 1e-6)[:, :, None],
        )
