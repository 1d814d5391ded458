"""The second-order expansion of a submodel's objective.

A submodel's P parameters are its coefficients, predictor after predictor, and then its free aux.
"""

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Curvature

from .compression import times

# Relative to the diagonal. It keeps identical columns solvable however large the counts are.
JITTER = 1e-12


def gradient(x: Array, penalty: Array, moved: Array, curvature: Curvature) -> Array:
    """Of the penalised objective, (B, P). `moved` is the coefficients less their anchors."""
    slope = (times(curvature.score, x) - penalty * moved).reshape(len(moved), -1)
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


def from_coupling(x: Array, coupled: Array) -> Array:
    """The information among the coefficients."""
    count, _, predictors, _ = coupled.shape
    width = predictors * x.shape[1]
    return times(coupled, x)[:, :width].reshape(count, width, width)


def information(x: Array, penalty: Array, curvature: Curvature, among: Array) -> Array:
    """Of the penalised objective, (B, P, P), from that `among` the coefficients."""
    matrix, (count, width, _), predictors = among, among.shape, curvature.weight.shape[1]
    if curvature.aux_weight is not None:
        cross = np.zeros((count, curvature.aux_weight.shape[1], width))
        if curvature.cross_weight is not None:
            cross = times(curvature.cross_weight, x)
        matrix = np.block([[among, cross.mT], [cross, curvature.aux_weight]])
    diagonal = np.einsum("bii->bi", matrix)
    diagonal *= 1 + JITTER
    diagonal += 1e-200
    diagonal[:, :width] += np.tile(penalty, predictors)
    return matrix


def solve(matrices: Array, sides: Array) -> Array:
    """For stacks of small systems. LAPACK would take a call for each of size one."""
    return sides / matrices if matrices.shape[-1] == 1 else np.linalg.solve(matrices, sides)


def inverse_root(matrices: Array) -> Array:
    """R with R'R the inverse of each matrix."""
    if matrices.shape[-1] == 1:
        return matrices**-0.5
    try:
        return np.linalg.inv(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        return vectors.mT / np.sqrt(np.maximum(values, JITTER * values[:, -1:]))[:, :, None]
