"""The gaussian projection, and the latent one for families that have no other."""

from functools import cached_property

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Curvature, Moments

from ..reference import Reference
from .base import RIDGE, Fit, Gains, Projector, Targets, Terms
from .compression import Compression, times
from .quadratic import JITTER, ScoreTest


class Squares(Projector):
    """A projector whose targets are rows of its compression."""

    @property
    def x(self) -> Array:
        return self.compression.x

    def regress(self, terms: Terms, rows: Array) -> tuple[Array, Array]:
        """Coefficients for rows (B, K, rows), and the residual sums of squares."""
        x = self.x[:, self.basis.columns(terms)]
        gram = x.T @ x
        gram += np.diag(self.penalty(terms) + JITTER * np.diagonal(gram))
        coefficients = times(rows, np.linalg.solve(gram, x.T).T)
        residual = rows - times(coefficients, x.T)
        return coefficients, np.einsum("bkr,bkr->b", residual, residual)

    def reductions(self, terms: Terms, candidates: Array, rows: Array) -> tuple[Array, Array]:
        """Half of what each candidate takes off the sum of squares, and the whole of that sum."""
        columns = self.basis.columns(terms)
        single = rows.reshape(-1, 1, rows.shape[2])
        curvature = Curvature(np.empty(0), single, np.ones((1, 1, 1, rows.shape[2])))
        test = ScoreTest(self.x, columns, self.penalty(terms), curvature)
        residual, _ = test.residual(np.zeros((len(single), 1, len(columns))), curvature)
        gains = test.gains(self.basis, candidates, self.ridge, residual)
        squares = np.square(residual).reshape(len(rows), -1).sum(axis=1)
        return gains.reshape(*rows.shape[:2], -1).sum(axis=1), squares

    def curvature(self, fit: Fit, moments: Moments) -> Curvature:
        residual = moments.rows - times(fit.coefficients, self.x[:, fit.columns].T)
        count, predictors, rows = residual.shape
        identity = np.eye(predictors)[:, :, None]
        return Curvature(
            -0.5 * np.square(residual).sum(axis=(1, 2)),
            residual,
            np.broadcast_to(identity, (count, predictors, predictors, rows)),
        )


class LeastSquares(Squares):
    """The totals of a target are its squared distance from a typical draw, and its squared aux."""

    def __init__(self, reference: Reference) -> None:
        super().__init__(reference)
        if self.family.link.name != "identity":
            raise NotImplementedError(
                f"The {self.family.name} family can be projected only with the identity link."
            )
        self.total = self.counts.sum()
        self.origin = self._pilot_rows[0].mean(axis=0)

    @property
    def ridge(self) -> float:
        return RIDGE

    @cached_property
    def compression(self) -> Compression:
        return Compression(self.reference, self.basis, self.counts)

    def moments(self, draws: Array) -> Moments:
        rows, outside = self.compression.rows(draws)
        distance = self._distance(rows) + outside
        return Moments(rows, np.column_stack([distance, self.reference.aux[draws] ** 2]))

    def fit(self, terms: Terms, moments: Moments, start: Fit | None = None) -> Fit:
        coefficients, squares = self.regress(terms, moments.rows)
        aux = self._aux(moments, squares)
        return Fit(self.basis.columns(terms), coefficients, aux, self.total * np.log(aux[:, 0]))

    def gains(self, terms: Terms, fit: Fit, candidates: Array, targets: Targets) -> Gains:
        reductions, squares = self.reductions(terms, candidates, targets.moments.rows)
        before = self._aux(targets.moments, squares)[:, 0] ** 2
        # The squared scale is linear in the sum of squares.
        floor = self._aux(targets.moments, 0 * squares)[:, 0] ** 2
        rate = (1 - floor / before) / np.maximum(squares, 1e-300)
        reductions = np.minimum(2 * reductions, squares[:, None]) * rate[:, None]
        likely = -0.5 * self.total * targets.average(np.log1p(-reductions.clip(max=1 - 1e-15)))
        return Gains(likely, 1.001 * likely)

    def _distance(self, rows: Array) -> Array:
        away = rows - self.origin
        return np.einsum("bkr,bkr->b", away, away)

    def _aux(self, moments: Moments, squares: Array) -> Array:
        within = np.maximum(moments.totals[:, 0] - self._distance(moments.rows), 0)
        return self.family.widen(np.sqrt(moments.totals[:, 1:]), (within + squares) / self.total)
