"""Solve for Newton steps, without ever factorising the largest group-specific term."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Curvature

from .basis import Basis
from .compression import times
from .quadratic import coupling, from_coupling, information

# With fewer levels than this, dense algebra is as quick.
FEWEST_LEVELS = 12
# The products of all pairs of columns are kept for this many targets, if they are few enough.
FEWEST_TARGETS, MOST_PRODUCTS = 8, 2**22


class Stepper:
    """A row is in one level of a grouping factor, so that term's information is diagonal."""

    def __init__(
        self, basis: Basis, terms: frozenset[int], penalty: Array, predictors: int
    ) -> None:
        columns = basis.columns(terms)
        self.x, self.penalty = basis.x[:, columns], penalty
        groups = [t for t in sorted(terms) if basis.is_group[t] and basis.terms[t].effects == 1]
        largest = sorted(groups, key=lambda term: basis.widths[term])[-1:]
        self.is_level = np.zeros(len(columns), dtype=bool)
        self.levels = None
        if predictors == 1 and largest and basis.widths[largest[0]] >= FEWEST_LEVELS:
            self.is_level[np.searchsorted(columns, basis.columns(largest))] = True
            self.levels = sparse.csr_array(self.x[:, self.is_level].T)
        self.dense = self.x if self.levels is None else self.x[:, ~self.is_level]
        width = (self.dense.shape[1] + 1) * predictors
        self.size = width * max(len(self.x) * predictors, width)  # numbers for each target

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """Of each pair of columns, (rows, pairs), and which pair each entry of a matrix is."""
        first, second = np.tril_indices(self.dense.shape[1])
        pairs = np.empty((self.dense.shape[1],) * 2, dtype=int)
        pairs[first, second] = pairs[second, first] = np.arange(len(first))
        return self.dense[:, first] * self.dense[:, second], pairs

    def _among_coefficients(self, curvature: Curvature) -> Array:
        (count, predictors, _, rows), width = curvature.weight.shape, self.dense.shape[1]
        if count < FEWEST_TARGETS or rows * width**2 > MOST_PRODUCTS:
            return from_coupling(self.dense, coupling(self.dense, curvature))
        products, pairs = self._products
        among = times(curvature.weight, products).take(pairs, axis=3).swapaxes(2, 3)
        return among.reshape(count, predictors * width, predictors * width)

    def solve(self, curvature: Curvature, sides: Array) -> Array:
        """The inverse information times `sides`, which are (B or 1, P, any number)."""
        among = self._among_coefficients(curvature)
        matrix = information(self.dense, self.penalty[~self.is_level], curvature, among)
        if self.levels is None:
            return np.linalg.solve(matrix, sides)

        coupled = coupling(self.dense, curvature)
        count, size, _, rows = coupled.shape
        cross = (self.levels @ coupled.reshape(-1, rows).T).T.reshape(count, size, -1)
        diagonal = (self.levels.power(2) @ curvature.weight[:, 0, 0].T).T
        diagonal += self.penalty[self.is_level]
        is_level = np.pad(self.is_level, (0, sides.shape[1] - len(self.is_level)))
        scaled, own = cross / diagonal[:, None], sides[:, is_level]
        rest = np.linalg.solve(matrix - scaled @ cross.mT, sides[:, ~is_level] - scaled @ own)
        step = np.empty((count, *sides.shape[1:]))
        step[:, ~is_level] = rest
        step[:, is_level] = (own - cross.mT @ rest) / diagonal[:, :, None]
        return step
