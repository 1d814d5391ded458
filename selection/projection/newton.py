"""The KL projection for any family, by Newton steps on many targets at once."""

from functools import cached_property

import numpy as np

from bambi_horseshoe.arrays import Array, chunks
from bambi_horseshoe.families import Curvature, Moments

from .base import RIDGE, Fit, Gains, Projector, Targets, Terms
from .compression import Compression, times
from .quadratic import ScoreTest, gradient
from .steps import Stepper

MOST_EVALUATIONS = 200
TOLERANCE = 1e-6  # on twice the gain that the last step promises
ROUNDING = 1e-13


class Newton(Projector):
    @property
    def x(self) -> Array:
        return self.basis.x

    @cached_property
    def ridge(self) -> float:
        if not self.family.link.has_units:
            return RIDGE
        return RIDGE / float(np.mean(self.typical[0] ** 2))

    @cached_property
    def typical_moments(self) -> Moments:
        return self.family.moments(*self.typical, self.counts)

    @cached_property
    def compression(self) -> Compression:
        weight = self.family.expected(*self.typical, self.typical_moments, self.counts).weight
        return Compression(self.reference, self.basis, np.einsum("bkkn->kn", weight).mean(axis=0))

    def moments(self, draws: Array) -> Moments:
        with np.errstate(all="ignore"):
            eta, aux = self.reference.eta(draws), self.reference.aux[draws]
            moments = self.family.moments(eta, aux, self.counts)
        if not all(np.isfinite(part).all() for part in moments):
            raise ValueError(
                f"Some draws of the reference model have a mean that the {self.family.name} family "
                f"does not allow. Fit it with another link than {self.family.link.name!r}."
            )
        return moments

    def curvature(self, fit: Fit, moments: Moments) -> Curvature:
        return self._expected(self.x[:, fit.columns], fit.coefficients, fit.aux, moments)

    def _expected(self, x: Array, coefficients: Array, aux: Array, moments: Moments) -> Curvature:
        eta = times(coefficients, x.T)
        eta += self.reference.design.offset
        with np.errstate(all="ignore"):
            return self.family.expected(eta, aux, moments, self.counts)

    def fit(self, terms: Terms, moments: Moments, start: Fit | None = None) -> Fit:
        if start is None and len(moments.rows) > 1:
            start = self.fit(terms, Moments(*(part.mean(0, keepdims=True) for part in moments)))
        fit = (start or self._null()).extended(self.basis.columns(terms), len(moments.rows))
        stepper = Stepper(self.basis, terms, self.penalty(terms), self.family.predictors)
        for part in chunks(len(fit.loss), stepper.size, 2**19):
            with np.errstate(all="ignore"):
                self._maximise(stepper, fit.take(part), moments.take(part))
        if not np.isfinite(fit.loss).all():
            raise ValueError(
                f"A submodel has no mean that the {self.family.name} family allows under the "
                f"{self.family.link.name} link. Give the model an intercept, or use another link."
            )
        return fit

    def _null(self) -> Fit:
        eta, aux = self.typical
        level = np.average(eta - self.reference.design.offset, axis=2, weights=self.counts)
        columns = np.arange(self.basis.has_intercept, dtype=int)
        aux = aux - level if self.family.has_thresholds else aux
        return Fit(columns, level[..., None][..., columns], aux, np.zeros(1))

    def _maximise(self, stepper: Stepper, fit: Fit, moments: Moments) -> None:
        """Improve `fit` in place. A step that does not help is halved."""
        count, predictors, width = fit.coefficients.shape
        split = predictors * width
        point = np.hstack([fit.coefficients.reshape(count, split), self.family.to_free(fit.aux)])
        step, best, active = np.zeros_like(point), np.full(count, -np.inf), np.arange(count)
        for _ in range(MOST_EVALUATIONS):
            trial = point[active] + step[active]
            coefficients = trial[:, :split].reshape(len(active), predictors, width)
            aux = self.family.from_free(trial[:, split:])
            curvature = self._expected(stepper.x, coefficients, aux, moments)
            value = curvature.value - 0.5 * np.square(coefficients).sum(axis=1) @ stepper.penalty
            slope = gradient(stepper.x, stepper.penalty, coefficients, curvature)
            better = value >= best[active] - ROUNDING * np.abs(value)
            better &= np.isfinite(value + slope.sum(axis=1))
            accepted = active[better]
            step[active] /= 2
            going_on = np.abs(step[active]).sum(axis=1) > 1e-12 * np.abs(trial).sum(axis=1)
            if len(accepted):
                if len(accepted) < len(active):
                    curvature = curvature.take(better)
                point[accepted], best[accepted] = trial[better], value[better]
                step[accepted] = stepper.solve(curvature, slope[better])
                promise = (step[accepted] * slope[better]).sum(axis=1)
                going_on[better] = promise > TOLERANCE
                last = np.abs(promise) <= TOLERANCE
                point[accepted[last]] += step[accepted[last]]
                best[accepted[last]] += promise[last] / 2
            if not going_on.any():
                break
            if not going_on.all():
                active, moments = active[going_on], moments.take(going_on)
        fit.coefficients[:] = point[:, :split].reshape(fit.coefficients.shape)
        fit.aux[:] = self.family.from_free(point[:, split:])
        fit.loss[:] = -best - 0.5 * np.square(fit.coefficients).sum(axis=1) @ stepper.penalty

    def gains(self, terms: Terms, fit: Fit, candidates: Array, targets: Targets) -> Gains:
        groups = len(fit.loss)
        repeated = fit.take(np.arange(len(targets.moments.rows)) % groups)
        curvature = self.curvature(repeated, targets.moments)
        first = curvature.take(slice(groups))
        test = ScoreTest(self.x, fit.columns, self.penalty(terms), first)
        score, distance = test.residual(repeated.coefficients, curvature)
        likely = targets.average(test.gains(self.basis, candidates, self.ridge, score))
        # The cubic term grows with the step, measured against all of the rows' information.
        amount = np.full(groups, self.counts.sum())
        if not self.family.link.has_units:
            amount = np.minimum(amount, np.einsum("gkkn->g", first.weight) / score.shape[2])
        reach = np.sqrt(2 * likely.clip(0)) + 2 * targets.average(distance.T.ravel())[:, None]
        reach /= np.sqrt(targets.weights @ amount)[:, None]
        return Gains(likely, likely * (1.05 + self._skewness[candidates] * reach * 2 / 3))

    @cached_property
    def _skewness(self) -> Array:
        return self.basis.skewness()
