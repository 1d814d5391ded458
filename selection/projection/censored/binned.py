"""Any censored response, through the chances of a few bins. The outer ones are what is censored."""

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Curvature, Family, Moments, Response

from ..divergence import Divergence, of_rows
from .limits import observable_range

# Edges are at these quantiles of what can be observed: of each row's own distribution, which
# resolves a submodel that is as narrow as the reference, and of all rows', for a wide one.
OWN_LEVELS = np.array([0.01, 0.15, 0.5, 0.85, 0.99])[:, None]
SHARED_LEVELS = np.array([0.02, 0.3, 0.7, 0.98])[:, None]
DIFFERENCE = 1e-6
DAMPING = 1e-4  # for a parameter that the bins say little about, such as a large nu


class Binned(Divergence):
    """Σ m log p, for the reference's chances m, which are the moments, and the submodel's p.

    Derivatives are differences. They add up to zero over the bins, so that the reference is still
    the exact optimum of a submodel with all of its terms.
    """

    def __init__(self, family: Family, response: Response, eta: Array, aux: Array) -> None:
        super().__init__(family)
        self.start = family.start(response)[1][None]
        self.step = DIFFERENCE * (np.abs(eta).mean() + 1e-100 if family.link.has_units else 1.0)
        limits = observable_range(response)
        limits[1] -= family.is_discrete  # a censored count includes the value itself
        distribution, arguments = family.distribution(eta, aux, response.trials)
        low, high = distribution.cdf(limits, **arguments)
        levels = (low + OWN_LEVELS * (high - low)).clip(1e-12, 1 - 1e-12)
        own = distribution.ppf(levels, **arguments).clip(*limits)
        weights = np.broadcast_to(response.weights, own.shape)
        shared = np.quantile(own, SHARED_LEVELS, method="inverted_cdf", weights=weights).clip(
            *limits
        )
        edges = np.vstack([own, shared, limits[np.isfinite(limits).any(axis=1)]])
        self.edges = np.sort(np.floor(edges) if family.is_discrete else edges, axis=0)

    def _chances(self, eta: Array, aux: Array, rows: Array | None) -> Array:
        """(B, bins, n). Each is a difference in the tail where it does not cancel."""
        distribution, arguments = self.family.distribution(eta, aux, np.ones(1))
        shaped = (np.atleast_2d(values)[:, None] for values in arguments.values())
        edges, *spread = np.broadcast_arrays(of_rows(self.edges, rows), *shaped)
        tails = distribution.cdf(edges, **dict(zip(arguments, spread, strict=True)))
        high = tails > 0.9999
        far = {name: values[high] for name, values in zip(arguments, spread, strict=True)}
        tails[high] = -distribution.sf(edges[high], **far)
        crossing = np.diff(high.astype(float), axis=1, prepend=0, append=1)
        return np.maximum(np.diff(tails, axis=1, prepend=0, append=0) + crossing, 1e-300)

    def moments(self, eta: Array, aux: Array, counts: Array, rows: Array | None = None) -> Moments:
        return Moments(self._chances(eta, aux, rows), np.empty((len(eta), 0)))

    def expected(
        self, eta: Array, aux: Array, target: Moments, counts: Array, rows: Array | None = None
    ) -> Curvature:
        """There may be F targets for each of the G fits."""
        chances = self._chances(eta, aux, rows)
        nudged = [self._chances(eta + self.step, aux, rows)]
        nudged += [
            self._chances(eta, aux * (1 + DIFFERENCE * e), rows) for e in np.eye(aux.shape[1])
        ]
        steps = np.array([self.step, *[DIFFERENCE] * aux.shape[1]])[:, None, None, None]
        # A bin between equal edges, or too far out to represent, tells nothing.
        slopes = np.where(chances > 1e-290, (np.array(nudged) / chances - 1) / steps, 0)
        wanted = target.rows.reshape(-1, *chances.shape)
        value = np.einsum("fgbn,gbn->fgn", wanted, np.log(chances)).reshape(len(target.rows), 1, -1)
        score = np.einsum("fgbn,pgbn->fgpn", wanted, slopes).reshape(len(value), len(slopes), -1)
        score *= counts
        weight = np.einsum("pgbn,qgbn->gpqn", slopes * chances, slopes) * counts[..., None, :]
        curvature = Curvature(np.vecdot(value, counts)[:, 0], score[:, :1], weight[:, :1, :1])
        if not aux.shape[1]:
            return curvature
        return curvature._replace(
            aux_score=score[:, 1:].sum(axis=2),
            aux_weight=weight[:, 1:, 1:].sum(axis=3) + DAMPING * np.eye(aux.shape[1]),
            cross_weight=weight[:, 1:, 0],
        )

    def in_each_fold(self, eta: Array, aux: Array, target: Moments, counts: Array) -> Curvature:
        return self.expected(eta, aux, target, counts)

    def first_aux(self, typical: Array) -> Array:
        return self.start
