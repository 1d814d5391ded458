"""Pointwise scores, and how draws are turned into them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bambi_horseshoe.arrays import Array, chunks
from bambi_horseshoe.families import Family, Response

from ..storage import storable


@storable
class Scores(NamedTuple):
    """For each size of submodel and then the reference model. Rows are the last axis."""

    elpd: Array  # (models, rows)
    mean: Array  # (models, 1 or classes, rows)

    @classmethod
    def empty(cls, family: Family, size: int, rows: int) -> "Scores":
        classes = max(len(family.classes), 1)
        return cls(np.empty((size + 2, rows)), np.empty((size + 2, classes, rows)))

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*(np.concatenate(values, axis=-1) for values in zip(*parts, strict=True)))

    def take(self, rows: Array | slice) -> "Scores":
        return Scores(self.elpd[..., rows], self.mean[..., rows])

    def put(self, model: int, rows: Array | slice, values: tuple[Array, Array]) -> None:
        self.elpd[model][rows], self.mean[model][:, rows] = values


def mixture(
    family: Family, eta: Array, aux: Array, response: Response, weights: Array
) -> tuple[Array, Array]:
    """Each row's log predictive density and mean. `weights` are (B, rows) or (B, 1)."""
    density = np.where(weights > 0, family.log_density(eta, aux, response), -np.inf)
    top = density.max(axis=0).clip(-1e300)
    with np.errstate(all="ignore"):
        elpd = top + np.log((np.exp(density - top) * weights).sum(axis=0))
        return elpd, (family.mean(eta, aux) * weights[:, None]).sum(axis=0)


def score_rows(
    scores: Scores,
    model: int,
    family: Family,
    eta_of: Callable[[slice], Array],
    aux: Array,
    response: Response,
    weights: Array | None = None,
) -> None:
    """Fill in one model's scores, a few rows at a time."""
    column = np.full((len(aux), 1), 1 / len(aux)) if weights is None else weights[:, None]
    for rows in chunks(len(response.y), len(aux) * scores.mean.shape[1], 2**19):
        scores.put(model, rows, mixture(family, eta_of(rows), aux, response.take(rows), column))
