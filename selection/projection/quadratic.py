"""The second-order expansion of a submodel's objective, and score tests for further terms.

A submodel's P parameters are its coefficients, predictor after predictor, and then its free aux.
"""

import numpy as np

from bambi_horseshoe.arrays import Array, chunks
from bambi_horseshoe.families import Curvature

from .basis import Basis
from .compression import times

# Relative to the diagonal. It keeps identical columns solvable however large the counts are.
JITTER = 1e-12


def gradient(x: Array, penalty: Array, coefficients: Array, curvature: Curvature) -> Array:
    """Of the penalised objective, (B, P)."""
    slope = (times(curvature.score, x) - penalty * coefficients).reshape(len(coefficients), -1)
    return slope if curvature.aux_score is None else np.hstack([slope, curvature.aux_score])


def coupling(x: Array, curvature: Curvature) -> Array:
    """The information between the parameters and each row's predictors, (B, P, K, rows)."""
    count, predictors, _, rows = curvature.weight.shape
    own = curvature.weight[:, :, None] * np.ascontiguousarray(x.T)[:, None]
    own = own.reshape(count, predictors * x.shape[1], predictors, rows)
    if curvature.aux_weight is None:
        return own
    cross = curvature.cross_weight
    if cross is None:
        cross = np.zeros((count, curvature.aux_weight.shape[1], rows))
    return np.concatenate([own, cross[:, :, None]], axis=1)


def information(x: Array, penalty: Array, curvature: Curvature, coupled: Array) -> Array:
    """Of the penalised objective, (B, P, P)."""
    count, size, predictors, _ = coupled.shape
    width = predictors * x.shape[1]
    matrix = times(coupled, x).reshape(count, size, width)
    if curvature.aux_weight is not None:
        border = np.concatenate([matrix[:, width:].mT, curvature.aux_weight], axis=1)
        matrix = np.concatenate([matrix, border], axis=2)
    diagonal = np.einsum("bii->bi", matrix)
    diagonal *= 1 + JITTER
    diagonal += 1e-200
    diagonal[:, :width] += np.tile(penalty, predictors)
    return matrix


class ScoreTest:
    """What further terms would gain if the objective were quadratic around G fits."""

    def __init__(self, x: Array, columns: Array, penalty: Array, curvature: Curvature) -> None:
        self.x, self.inside, self.penalty = x, x[:, columns], penalty
        self.weight = curvature.weight
        coupled = coupling(self.inside, curvature)
        self.whiten = _inverse_root(information(self.inside, penalty, curvature, coupled))
        flat = coupled.reshape(*coupled.shape[:2], curvature.score[0].size)
        self.coupled: Array = (self.whiten @ flat).reshape(coupled.shape)

    def residual(self, coefficients: Array, curvature: Curvature) -> tuple[Array, Array]:
        """For F * G targets, the score that refitting would leave, and how far that moves.

        The score is (G, F, K, rows), and the distance, in standard errors, is (G, F).
        """
        groups, size, *shape = self.coupled.shape
        slope = gradient(self.inside, self.penalty, coefficients, curvature)
        moves = slope.reshape(len(slope) // groups, groups, size).swapaxes(0, 1) @ self.whiten.mT
        absorbed = moves @ self.coupled.reshape(groups, size, curvature.score[0].size)
        score = curvature.score.reshape(-1, groups, *shape).swapaxes(0, 1)
        return score - absorbed.reshape(score.shape), np.sqrt(np.square(moves).sum(axis=2))

    def gains(self, basis: Basis, candidates: Array, ridge: float, score: Array) -> Array:
        """(F * G, candidates). A group-specific term gets 0, since its penalty is not yet known."""
        groups, folds, predictors, rows = score.shape
        gains = np.zeros((folds, groups, len(candidates)))
        widths = np.where(basis.is_group[candidates], 0, basis.widths[candidates])
        for width in np.unique(widths[widths > 0]):
            alike = np.flatnonzero(widths == width)
            size = max(groups * max(folds, self.coupled.shape[1]), rows * width) * predictors
            for part in chunks(len(alike), size * width, 2**17):
                columns = basis.starts[candidates[alike[part]], None] + np.arange(width)
                gains[..., alike[part]] = self._block_gains(columns, ridge, score).swapaxes(0, 1)
        return gains.reshape(folds * groups, -1)

    def _block_gains(self, columns: Array, ridge: float, score: Array) -> Array:
        (count, width), (groups, _, predictors, _) = columns.shape, score.shape
        x = self.x[:, columns.ravel()]
        slope, cross = times(score, x), times(self.coupled, x)
        if width == predictors == 1:
            own = self.weight[:, 0, 0] @ (x * x) - np.einsum("gpkc,gpkc->gc", cross, cross)
            return np.square(slope[:, :, 0]) / (2 * (np.maximum(own, 0) + ridge))[:, None]

        def by_candidate(values: Array) -> Array:
            split = values.reshape(*values.shape[:3], count, width).transpose(0, 3, 2, 4, 1)
            return split.reshape(groups, count, predictors * width, values.shape[1])

        slope, cross = by_candidate(slope), by_candidate(cross)
        own = self._own_information(x.reshape(-1, count, width))
        np.einsum("gcii->gci", own)[:] *= 1 + 1e3 * JITTER
        own += ridge * np.eye(predictors * width) - cross @ cross.mT
        return 0.5 * (slope * np.linalg.solve(own, slope)).sum(axis=2).mT

    def _own_information(self, x: Array) -> Array:
        """For candidates (rows, C, width), (G, C, K * width, K * width)."""
        (groups, predictors, _, rows), (_, count, width) = self.weight.shape, x.shape
        own = np.empty((groups, count, predictors, width, predictors, width))
        for column in range(width):
            products = times(self.weight, (x * x[:, :, column, None]).reshape(rows, -1))
            split = products.reshape(groups, predictors, predictors, count, width)
            own[:, :, :, column] = split.transpose(0, 3, 1, 2, 4)
        return own.reshape(groups, count, predictors * width, -1)


def _inverse_root(matrices: Array) -> Array:
    try:
        return np.linalg.inv(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        return vectors.mT / np.sqrt(np.maximum(values, JITTER * values[:, -1:]))[:, :, None]
