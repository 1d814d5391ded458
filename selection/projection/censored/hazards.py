"""Right-censored Weibull and exponential times, each row for as long as it was at risk."""

import numpy as np
from scipy import special

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Curvature, Family, Moments, Response
from bambi_horseshoe.families.weibull import log_scale

from ..divergence import Divergence, of_rows


class Hazards(Divergence):
    """Σ ∫ (h log g − g) dt up to each row's time, for the reference's hazard h and ours, g.

    With cumulative hazards H and G at that time, and shapes a and α, the integral is
    H log(αG) − αH / a − G, plus a constant. So the moments are H and H / a.
    """

    def __init__(self, family: Family, response: Response) -> None:
        super().__init__(family)
        self.log_times = np.log(np.maximum(response.y, 1e-300))[None]

    def _log_cumulative(self, eta: Array, aux: Array, rows: Array | None) -> tuple[Array, Array]:
        """The log of the cumulative hazard, and the shape."""
        shape = aux[:, :, None] if self.family.parameters else np.ones((len(eta), 1, 1))
        return shape * (
            of_rows(self.log_times, rows) - log_scale(self.family.link, eta, shape)
        ), shape

    def moments(self, eta: Array, aux: Array, counts: Array, rows: Array | None = None) -> Moments:
        log_hazard, shape = self._log_cumulative(eta, aux, rows)
        hazard = np.exp(log_hazard)
        return Moments(np.concatenate([hazard, hazard / shape], axis=1), np.empty((len(eta), 0)))

    def expected(
        self, eta: Array, aux: Array, target: Moments, counts: Array, rows: Array | None = None
    ) -> Curvature:
        log_own, shape = self._log_cumulative(eta, aux, rows)
        own, mean = np.exp(log_own), self.family.link.mean(eta)
        hazard, scaled = target.rows[:, :1], shape * target.rows[:, 1:]
        slope = -shape * self.family.link.slope(eta, mean) / mean  # of log G, along eta
        curvature = Curvature(
            np.vecdot(hazard * (log_own + np.log(shape)) - scaled - own, counts)[:, 0],
            (hazard - own) * slope * counts,
            (own * slope**2 * counts)[:, None],
        )
        if not self.family.parameters:
            return curvature
        drift = log_own - special.digamma(1 + 1 / shape)  # of log G, along the log shape
        return curvature._replace(
            aux_score=np.vecdot((hazard - own) * drift + hazard - scaled, counts),
            aux_weight=np.vecdot(own * drift**2 + scaled, counts)[:, None],
            cross_weight=own * drift * slope * counts,
        )

    def first_aux(self, typical: Array) -> Array:
        return np.minimum(typical, 1)
