"""What the searches and the validation ask of a projection.

Shapes: F folds, G draws or clusters in each, B = F * G targets, K linear predictors.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bambi_horseshoe.arrays import Array, chunks, spans_to_indices
from bambi_horseshoe.design import Draws, new_effects
from bambi_horseshoe.families import Curvature, Moments

from ..grouping import Grouping, evenly_spaced
from ..reference import Reference
from .basis import Basis, effect_columns
from .compression import Compression
from .multilevel import Pooling, estimate_pooling

type Terms = frozenset[int]

RIDGE = 1e-4  # projpred's; it keeps separated and collinear fits finite
PILOT_DRAWS = 50
# Every draw's moments are kept for later folds if they are no more numbers than this.
KEPT_NUMBERS = 2**24


class Fit(NamedTuple):
    """B projections onto some columns of the basis."""

    columns: Array
    coefficients: Array  # (B, K, columns)
    aux: Array  # (B, A)
    loss: Array  # (B,): the KL divergence from the target, up to the target's own constant

    @classmethod
    def joined(cls, fits: Sequence["Fit"]) -> "Fit":
        parts = zip(*(fit[1:] for fit in fits), strict=True)
        return cls(fits[0].columns, *map(np.concatenate, parts))

    def take(self, index: Array | slice) -> "Fit":
        return Fit(self.columns, self.coefficients[index], self.aux[index], self.loss[index])

    def extended(self, columns: Array, count: int) -> "Fit":
        """The same predictions from more columns, repeated to make `count`."""
        coefficients = np.zeros((*self.coefficients.shape[:2], len(columns)))
        coefficients[..., np.searchsorted(columns, self.columns)] = self.coefficients
        longer = Fit(columns, coefficients, self.aux, self.loss)
        return longer.take(np.arange(count) % len(self.loss))


class Targets(NamedTuple):
    """What each fold projects. Folds that differ only in their weights share G moments."""

    moments: Moments
    weights: Array  # (F, G)

    @property
    def shared(self) -> bool:
        return len(self.moments.rows) == self.weights.shape[1]

    def take(self, folds: Array) -> "Targets":
        size = self.weights.shape[1]
        index = slice(None) if self.shared else (folds[:, None] * size + np.arange(size)).ravel()
        return Targets(self.moments.take(index), self.weights[folds])

    def first(self) -> Moments:
        return self.moments.take(slice(self.weights.shape[1]))

    def average(self, values: Array) -> Array:
        """Each fold's weighted mean of values that start with B."""
        size = self.weights.shape[1]
        folded = values.reshape(len(values) // size, size, values[0].size)
        mean = self.weights @ folded[0] if self.shared else self.weights[:, None] @ folded
        return mean.reshape(len(self.weights), *values.shape[1:])


class Gains(NamedTuple):
    """By how much each candidate would lower each fold's loss, (F, candidates)."""

    likely: Array
    at_most: Array


class Projector(ABC):
    def __init__(self, reference: Reference, basis: Basis | None = None) -> None:
        self.reference, self.family = reference, reference.family
        self.counts = reference.response.counts
        self.basis = basis or Basis(reference.design, self.counts, self.family.has_thresholds)
        self.pilot = evenly_spaced(reference.n_draws, PILOT_DRAWS)
        self._poolings: dict[Terms, Pooling] = {}

    @property
    @abstractmethod
    def x(self) -> Array:
        """The columns that `curvature` refers to."""

    @property
    @abstractmethod
    def ridge(self) -> float: ...

    @property
    @abstractmethod
    def compression(self) -> Compression:
        """The least-squares problem that is closest to this one."""

    @abstractmethod
    def moments(self, draws: Array) -> Moments: ...

    @abstractmethod
    def fit(self, terms: Terms, moments: Moments, start: Fit | None = None) -> Fit:
        """Project each target. `start` is a fit to like targets on some of the terms."""

    @abstractmethod
    def gains(self, terms: Terms, fit: Fit, candidates: Array, targets: Targets) -> Gains:
        """Rate all candidates without fitting them, given the first fold's fit on `terms`."""

    @abstractmethod
    def curvature(self, fit: Fit, moments: Moments) -> Curvature: ...

    @cached_property
    def typical(self) -> tuple[Array, Array]:
        """The linear predictor and aux at the posterior mean, as one draw."""
        reference = self.reference
        if reference.coefficients is None:
            eta = np.asarray(reference.linear_predictor).mean(axis=0, keepdims=True)
        else:
            eta = reference.design.multiply(reference.coefficients.mean(axis=0, keepdims=True))
        free = self.family.to_free(reference.aux).mean(axis=0, keepdims=True)
        return eta, self.family.from_free(free)

    @cached_property
    def target_size(self) -> int:
        return sum(part.size for part in self.moments(self.pilot[:1]))

    def targets(self, grouping: Grouping, weights: Array | None = None) -> Targets:
        """Mix the draws of each group, with each fold's weights for all draws, (F, S)."""
        if weights is None:
            weights = np.ones((1, self.reference.n_draws))
        if grouping.members is None:
            totals = weights[:, grouping.draws]
            return Targets(self.moments(grouping.draws), totals / totals.sum(1, keepdims=True))
        mixed = [self._mix(members, weights[:, members]) for members in grouping.members]
        parts = [np.stack(part, axis=1) for part in zip(*mixed, strict=True)]
        count = len(weights) * len(mixed)
        totals = np.column_stack([weights[:, members].sum(1) for members in grouping.members])
        return Targets(
            Moments(*(part.reshape(count, *part.shape[2:]) for part in parts)),
            totals / totals.sum(axis=1, keepdims=True),
        )

    def _mix(self, draws: Array, weights: Array) -> list[Array]:
        weights = weights / weights.sum(axis=1, keepdims=True)
        sums = [np.zeros(1), np.zeros(1)]
        for part in chunks(len(draws), self.target_size):
            moments = self._kept.take(draws[part]) if self._kept else self.moments(draws[part])
            for index, values in enumerate(moments):
                sums[index] = sums[index] + np.tensordot(weights[:, part], values, 1)
        return sums

    @cached_property
    def _kept(self) -> Moments | None:
        count = self.reference.n_draws
        if count * self.target_size > KEPT_NUMBERS:
            return None
        draws = np.arange(count)
        parts = [self.moments(draws[part]) for part in chunks(count, self.target_size, 2**16)]
        return Moments(*map(np.concatenate, zip(*parts, strict=True)))

    def penalty(self, terms: Terms) -> Array:
        """The ridge on each of the terms' columns."""
        if any(self.basis.is_group[term] for term in terms):
            return self._pooling(terms).penalty
        return self._ridges(self.basis.columns(terms))

    def _ridges(self, columns: Array) -> Array:
        return np.where(columns < self.basis.has_intercept, 0.0, self.ridge)

    def _pooling(self, terms: Terms) -> Pooling:
        if terms not in self._poolings:
            columns = self.basis.columns(terms)
            groups = [self.basis.terms[term] for term in sorted(terms) if self.basis.is_group[term]]
            rows, outside = self._pilot_rows
            self._poolings[terms] = estimate_pooling(
                self.compression.x[:, columns],
                rows.reshape(-1, rows.shape[2]),
                outside.mean() / rows.shape[1],
                int(np.count_nonzero(self.counts)),
                self._ridges(columns),
                [np.searchsorted(columns, own) for term in groups for own in effect_columns(term)],
            )
        return self._poolings[terms]

    @cached_property
    def _pilot_rows(self) -> tuple[Array, Array]:
        return self.compression.rows(self.pilot)

    def draws(self, terms: Sequence[int], fit: Fit, rng: np.random.Generator) -> Draws:
        """A fit in the data's units, with its terms in the given order."""
        basis = self.basis
        coefficients = fit.coefficients / basis.scale[fit.columns]
        shift, aux = coefficients @ basis.centre[fit.columns], fit.aux
        if basis.has_intercept:
            coefficients[..., 0] -= shift
        elif self.family.has_thresholds:
            aux = aux + shift
        sds = {}
        for term in (basis.terms[term] for term in terms if basis.is_group[term]):
            freedom, effects = self._pooling(frozenset(terms)).freedom, []
            for own in effect_columns(term):
                at = np.searchsorted(fit.columns, own)
                sd = np.sqrt(np.square(coefficients[..., at]).sum(axis=2) / freedom[at].sum())
                # A group without rows, as in a fold that holds it out, is a new group.
                unseen = at[basis.is_empty[own]]
                coefficients[..., unseen] = new_effects(sd[..., None], len(unseen), rng)
                effects.append(sd)
            sds[term.name] = np.stack(effects, axis=2).reshape(len(aux), -1)
        wanted = spans_to_indices([basis.terms[term].columns for term in terms])
        return Draws(coefficients[..., np.searchsorted(fit.columns, wanted)], aux, sds, 1)
