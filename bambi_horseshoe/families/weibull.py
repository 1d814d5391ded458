"""Survival times with mean mu and shape alpha.

The projection matches the distribution of the event times, whatever was censored.
"""

from typing import Any

import numpy as np
from scipy import special, stats

from ..arrays import Array
from .base import Curvature, Family, Moments, Response


class Weibull(Family):
    name = "weibull"
    parameters = ("alpha",)

    def _log_scale(self, eta: Array, aux: Array) -> Array:
        return self.link.log_and_mean(eta[:, 0])[0] - special.gammaln(1 + 1 / aux)

    def distribution(self, eta: Array, aux: Array, trials: Array) -> tuple[Any, dict[str, Array]]:
        return stats.weibull_min, {"c": aux, "scale": np.exp(self._log_scale(eta, aux))}

    def uncensored_log_density(self, eta: Array, aux: Array, response: Response) -> Array:
        log_y = np.log(response.y)
        log_hazard = aux * (log_y - self._log_scale(eta, aux))
        return np.log(aux) - log_y + log_hazard - np.exp(log_hazard)

    def moments(self, eta: Array, aux: Array, counts: Array) -> Moments:
        """The location and scale of log y. A cluster counts as the Weibull with their means."""
        return Moments(self._log_scale(eta, aux)[:, None], 1 / aux)

    def expected(self, eta: Array, aux: Array, target: Moments, counts: Array) -> Curvature:
        gap = aux * (target.rows[:, 0] - self._log_scale(eta, aux))
        ratio = aux * target.totals
        hazard = np.exp(gap + special.gammaln(1 + ratio))
        log_hazard = gap - np.euler_gamma * ratio
        # At a fixed mean, the log scale moves with the log shape by drift / alpha.
        drift = special.digamma(1 + 1 / aux)
        score = 1 + log_hazard - hazard * (gap + ratio * special.digamma(1 + ratio))
        score += (hazard - 1) * drift
        mean = self.link.mean(eta[:, 0])
        slope = aux * self.link.slope(eta[:, 0], mean) / mean
        coupling = drift - (1 - np.euler_gamma)
        return Curvature(
            (np.log(aux) + log_hazard - hazard) @ counts,
            ((hazard - 1) * slope * counts)[:, None],
            (slope**2 * counts)[:, None, None],
            (score @ counts)[:, None],
            (counts.sum() * (coupling**2 + np.pi**2 / 6))[:, :, None],
            (coupling * slope * counts)[:, None],
        )
