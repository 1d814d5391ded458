"""Weighted least squares on no more rows than the design has columns."""

import math

import numpy as np

from bambi_horseshoe.arrays import Array, chunks

from ..reference import Reference
from .basis import Basis


class Compression:
    """A rotation of the weighted rows that keeps every sum of squares.

    `x` stands for the basis and `rows` for the reference model's linear predictor.
    """

    def __init__(self, reference: Reference, basis: Basis, weights: Array) -> None:
        self.reference, self.basis = reference, basis
        self.weights, self.root = weights, np.sqrt(weights)
        # Thresholds act as an intercept, which centring removes from the problem.
        self.share = weights / weights.sum() * reference.family.has_thresholds
        self.level = self.share @ basis.x
        self.x = (basis.x - self.level) * self.root[:, None]
        self.rotation: Array | None = None
        if len(self.x) > self.x.shape[1] and reference.coefficients is not None:
            self.x = np.linalg.qr(self.x, mode="r")
        elif len(self.x) > self.x.shape[1]:
            self.rotation, self.x = np.linalg.qr(self.x)
        self.x = np.asfortranarray(self.x)

    def x_at(self, rows: Array) -> Array:
        """Some rows of the basis, centred like `x` but neither weighted nor rotated."""
        return self.basis.x[rows] - self.level

    def eta_at(self, draws: Array, rows: Array) -> Array:
        """The draws' linear predictors that go with `x_at`, (B, K, rows)."""
        if self.reference.coefficients is None:
            return self.reference.eta(draws, rows) - self.reference.design.offset[rows]
        coefficients = self.basis.standardised(self.reference.coefficients[draws])
        return times(coefficients, self.x_at(rows).T)

    def rows(self, draws: Array) -> tuple[Array, Array]:
        """The draws' linear predictors, (B, K, rows), and the squares that no column reaches."""
        if self.reference.coefficients is not None:
            coefficients = self.basis.standardised(self.reference.coefficients[draws])
            return times(coefficients, self.x.T), np.zeros(len(draws))
        parts = [self._rotated(draws[part]) for part in chunks(len(draws), len(self.root))]
        return np.concatenate([part[0] for part in parts]), np.concatenate([p[1] for p in parts])

    def _rotated(self, draws: Array) -> tuple[Array, Array]:
        eta = self.reference.eta(draws) - self.reference.design.offset
        eta = (eta - (eta @ self.share)[..., None]) * self.root
        if self.rotation is None:
            return eta, np.zeros(len(draws))
        rows = times(eta, self.rotation)
        return rows, np.square(eta - times(rows, self.rotation.T)).sum(axis=(1, 2))


def times(stack: Array, matrix: Array) -> Array:
    """`stack @ matrix` as one product, where NumPy would make one for each leading index."""
    *leading, width = stack.shape
    return (stack.reshape(math.prod(leading), width) @ matrix).reshape(*leading, matrix.shape[1])
