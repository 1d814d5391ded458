"""The projection for tall data, where the draws are so close together that it is linear in them.

The posterior mean is projected exactly, on all rows. A draw's difference from it, which shrinks as
1 / √n, is projected by weighted least squares, at a cost that does not grow with n.
"""

from functools import cached_property

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Moments

from .base import Fit, Gains, Targets, Terms
from .compression import Compression
from .least_squares import Squares
from .newton import Newton

FEWEST_ROWS = 2000
# The posterior variance of the linear predictor, against the information in a row.
MOST_FREEDOM_PER_ROW = 0.02
MOST_SPREAD = 0.25


def is_nearly_linear(exact: Newton) -> bool:
    reference = exact.reference
    if reference.coefficients is None or len(exact.counts) <= FEWEST_ROWS:
        return False
    rows, _ = exact.compression.rows(exact.pilot)
    freedom = rows.var(axis=0).sum()
    spread = np.sqrt(freedom / rows.shape[1] / np.square(exact.compression.root).sum())
    unit = np.abs(exact.typical[0]).mean() if exact.family.link.has_units else 1.0
    is_tight = freedom <= MOST_FREEDOM_PER_ROW * len(exact.counts)
    return bool(is_tight and spread <= MOST_SPREAD * unit)


class Linearised(Squares):
    """The totals of a target are its free aux less the posterior mean's."""

    def __init__(self, exact: Newton) -> None:
        super().__init__(exact.reference, exact.basis)
        self.exact = exact
        self.rows = self.moments(np.arange(self.reference.n_draws)).rows.mean(0, keepdims=True)
        self._fits: dict[Terms, Fit] = {}

    @property
    def ridge(self) -> float:
        return self.exact.ridge

    @property
    def compression(self) -> Compression:
        return self.exact.compression

    def penalty(self, terms: Terms) -> Array:
        return self.exact.penalty(terms)

    @cached_property
    def _level(self) -> Array:
        """What each column adds to the mean linear predictor, which thresholds take up."""
        return self.compression.share @ self.basis.x

    @cached_property
    def _totals(self) -> Array:
        free = self.family.to_free(self.reference.aux)
        if self.family.has_thresholds and self.reference.coefficients is not None:
            level = self._level * self.basis.scale + self.basis.centre
            free = free - self.reference.coefficients @ level
        return free - free.mean(axis=0)

    def moments(self, draws: Array) -> Moments:
        return Moments(self.compression.rows(draws)[0], self._totals[draws])

    def _central(self, terms: Terms) -> Fit:
        # It never starts from another fit, so that the order of the folds cannot matter.
        if terms not in self._fits:
            self._fits[terms] = self.exact.fit(terms, self.exact.typical_moments)
        return self._fits[terms]

    def fit(self, terms: Terms, moments: Moments, start: Fit | None = None) -> Fit:
        central = self._central(terms)
        coefficients, squares = self.regress(terms, np.concatenate([self.rows, moments.rows]))
        change = coefficients[1:] - coefficients[:1]
        free = self.family.to_free(central.aux) + moments.totals
        if self.family.has_thresholds:
            free += change @ self._level[central.columns]
        return Fit(
            central.columns,
            central.coefficients + change,
            self.family.from_free(free),
            central.loss + (squares[1:] - squares[0]) / 2,
        )

    def gains(self, terms: Terms, fit: Fit, candidates: Array, targets: Targets) -> Gains:
        alone = Targets(self.exact.typical_moments, np.ones((1, 1)))
        central = self.exact.gains(terms, self._central(terms), candidates, alone)
        rows = np.concatenate([self.rows, targets.moments.rows])
        reductions, _ = self.reductions(terms, candidates, rows)
        change = targets.average(reductions[1:] - reductions[0])
        return Gains(central.likely + change, central.at_most + change)
