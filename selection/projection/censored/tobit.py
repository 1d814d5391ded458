"""A gaussian response that is censored on either side or on both."""

import numpy as np
from scipy import special

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Curvature, Family, Moments, Response

from ..divergence import Divergence, of_rows
from .limits import observable_range

ROOT_TWO_PI = np.sqrt(2 * np.pi)
FARTHEST = 1e6  # in sds; it stands in for an infinite limit


class Tobit(Divergence):
    """The expected log-likelihood of a censored observation.

    A row's moments are E[d^k; y is observed] for k = 0, 1 and 2, where d is y less a typical mean,
    and then the chance of being beyond each side that has limits.
    """

    def __init__(self, family: Family, response: Response, eta: Array) -> None:
        super().__init__(family)
        self.centre = family.link.mean(eta[0])
        limits = observable_range(response)
        sides = np.isfinite(limits).any(axis=1)
        self.limits, self.signs = limits[sides], np.array([[1.0], [-1.0]])[sides]
        self.spread = family.start(response)[1]

    def _standard(self, eta: Array, aux: Array, rows: Array | None) -> tuple[Array, Array, Array]:
        """The mean, sigma, and the limits in sds, with the censored side below."""
        mean, sigma = self.family.link.mean(eta), aux[:, :, None]
        limits = self.signs * (of_rows(self.limits, rows) - mean) / sigma
        return mean, sigma, limits.clip(-FARTHEST, FARTHEST)

    def moments(self, eta: Array, aux: Array, counts: Array, rows: Array | None = None) -> Moments:
        mean, sigma, limits = self._standard(eta, aux, rows)
        beyond, density = special.ndtr(limits), np.exp(-0.5 * limits**2) / ROOT_TWO_PI
        inside = np.maximum(1 - beyond.sum(axis=1, keepdims=True), 0)
        first = sigma * (self.signs * density).sum(axis=1, keepdims=True)
        second = sigma**2 * (inside + (limits * density).sum(axis=1, keepdims=True))
        shift = mean - of_rows(self.centre, rows)
        parts = (
            inside,
            first + shift * inside,
            second + shift * (2 * first + shift * inside),
            beyond,
        )
        return Moments(np.concatenate(parts, axis=1), np.empty((len(eta), 0)))

    def expected(
        self, eta: Array, aux: Array, target: Moments, counts: Array, rows: Array | None = None
    ) -> Curvature:
        mean, sigma, limits = self._standard(eta, aux, rows)
        inside, first, second, beyond = np.split(target.rows, [1, 2, 3], axis=1)
        shift = mean - of_rows(self.centre, rows)
        residual = (first - shift * inside) / sigma
        squares = (second - shift * (2 * first - shift * inside)) / sigma**2
        logs = special.log_ndtr(limits)
        ratio = np.exp(-0.5 * limits**2 - logs) / ROOT_TWO_PI
        pull, bend = beyond * ratio, beyond * (ratio * (ratio + limits)).clip(0, 1)

        def total(tails: Array) -> Array:
            return tails.sum(axis=1, keepdims=True)

        # The information is that for (mean / sigma, 1 / sigma), in which the objective is concave.
        slope = self.family.link.slope(eta, mean) / sigma
        value = total(beyond * logs) - inside * np.log(sigma) - squares / 2
        return Curvature(
            np.vecdot(value, counts)[:, 0],
            (residual - total(self.signs * pull)) * slope * counts,
            ((inside + total(bend)) * slope**2 * counts)[:, None],
            np.vecdot(squares - inside - total(pull * limits), counts),
            np.vecdot(squares + inside + total(bend * limits**2), counts)[:, None],
            (residual + total(self.signs * bend * limits)) * slope * counts,
        )

    def first_aux(self, typical: Array) -> Array:
        return np.maximum(typical, self.spread)
