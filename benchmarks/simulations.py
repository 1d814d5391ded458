"""Data with known parameters, and reference models for them, for `truth`."""

from typing import NamedTuple

import bambi as bmb
import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import selection
from bambi_horseshoe import hs

TEST_ROWS = 2000
INTERCEPT, TREATMENT, GROUP_SD, WEIBULL_SHAPE = 0.3, 0.5, 1.0, 1.5
CORRELATION = 0.3  # of neighbouring columns
FOLLOW_UP = 0.6  # about a third of the times end before it


class Setting(NamedTuple):
    family: str
    rows: int
    columns: int
    effects: tuple[float, ...]
    sizes: int  # how many terms are ranked
    groups: int = 0  # half of which are treated
    whole_groups: bool = False  # whether K-fold holds them out

    @property
    def truth(self):
        """The true terms' parameters, by their labels in a summary."""
        values = {f"x{j + 1}": effect for j, effect in enumerate(self.effects)}
        if self.groups:
            values |= {"Intercept": INTERCEPT, "treated": TREATMENT, "1|g_sigma": GROUP_SD}
        return values

    @property
    def terms(self):
        return [name.removesuffix("_sigma") for name in self.truth if name != "Intercept"]

    def simulate(self, rng):
        """Training rows, test rows of the same groups, and test rows of new groups."""
        effects = GROUP_SD * rng.normal(size=self.groups + TEST_ROWS)
        known, size = max(self.groups, 1), self.rows // max(self.groups, 1)
        groups = np.arange(self.rows) % known, np.arange(TEST_ROWS) % known
        return [
            self._rows(g, effects, rng) for g in (*groups, known + np.arange(TEST_ROWS) // size)
        ]

    def _rows(self, group, effects, rng):
        order = np.arange(self.columns)
        root = np.linalg.cholesky(CORRELATION ** np.abs(order[:, None] - order))
        x = rng.normal(size=(len(group), self.columns)) @ root.T
        data = pd.DataFrame(x, columns=[f"x{j + 1}" for j in order])
        eta = INTERCEPT + x[:, : len(self.effects)] @ self.effects
        if self.groups:
            data = data.assign(treated=group % 2, g=[f"g{each:04}" for each in group])
            eta += TREATMENT * (group % 2) + effects[group]
        if self.family == "weibull":
            scale = np.exp(eta) / special.gamma(1 + 1 / WEIBULL_SHAPE)
            times = scale * rng.weibull(WEIBULL_SHAPE, len(eta))
            ends = FOLLOW_UP * rng.uniform(0.5, 1.5, len(eta))
            return data.assign(
                y=times.clip(max=ends), status=np.where(times > ends, "right", "none")
            )
        responses = {
            "gaussian": lambda: rng.normal(eta),
            "bernoulli": lambda: rng.binomial(1, special.expit(eta)),
            "poisson": lambda: rng.poisson(np.exp(eta)),
        }
        return data.assign(y=responses[self.family]())

    def fit(self, data, seed):
        return (WeibullFit if self.family == "weibull" else HorseshoeFit)(self, data, seed)


class HorseshoeFit:
    def __init__(self, setting, data, seed):
        priors = {"common": hs(p0=len(setting.effects))} | (
            {"treated": None} if setting.groups else {}
        )
        formula = "y ~ . + (1|g)" if setting.groups else "y ~ ."
        model = bmb.Model(formula, data, setting.family, priors)
        draws = 1000 if setting.rows < 200 else 500  # with few rows, LOO's weights need them all
        self.reference = model, model.fit(draws=draws, cores=1, random_seed=seed, progressbar=False)

    def test_data(self, data):
        return data

    def draws(self, name):
        return self.reference[1].posterior[name].values.ravel()


class WeibullFit:
    """Censored times with standard normal priors, as an outside reference.

    NUTS would take hours over so many fits. This is Metropolis-Hastings, with independent
    proposals from a Student t around the mode.
    """

    FORMULA, CHAINS, DRAWS = "censored(y, status) ~ .", 4, 1000

    def __init__(self, setting, data, seed):
        self.names = ["Intercept", *(f"x{j + 1}" for j in range(setting.columns))]
        self.points = self._sample(data, seed)
        self.reference = (self.test_data(data),)

    def test_data(self, data):
        def refit(train, every, seed):
            return self._predict(self._sample(train, seed), every)

        draws = self._predict(self.points, data)
        return selection.reference_model(self.FORMULA, data, *draws, family="weibull", refit=refit)

    def draws(self, name):
        return self.points[..., self.names.index(name)].ravel()

    def _x(self, data):
        return data.assign(Intercept=1.0)[self.names].to_numpy()

    def _predict(self, points, data):
        return np.exp(points[..., :-1] @ self._x(data).T), np.exp(points[..., -1])

    def _sample(self, data, seed):
        x, log_y, seen = (
            self._x(data),
            np.log(data.y.to_numpy()),
            (data.status == "none").to_numpy(),
        )

        def density(points):
            shape = np.exp(points[..., -1:])
            log_hazard = shape * (log_y - points[..., :-1] @ x.T + special.gammaln(1 + 1 / shape))
            terms = seen * (np.log(shape) + log_hazard) - np.exp(log_hazard)
            return terms.sum(axis=-1) - np.square(points).sum(axis=-1) / 2

        rng, size = np.random.default_rng(seed), len(self.names) + 1
        centre = optimize.minimize(lambda point: -density(point), np.zeros(size)).x
        steps = 1e-3 * np.eye(size)
        corners = [
            a * b * density(centre + a * steps[:, None] + b * steps)
            for a in (1, -1)
            for b in (1, -1)
        ]
        spread = np.linalg.inv(-sum(corners) / 4e-6)
        for _ in range(2):  # the first round's moments improve the second's proposal
            proposal = stats.multivariate_t(centre, spread, df=10)
            points = proposal.rvs(self.CHAINS * self.DRAWS * 3, rng)
            weights, bars = (
                density(points) - proposal.logpdf(points),
                rng.exponential(size=len(points)),
            )
            visited = [int(weights.argmax())]
            for index in range(len(points) - 1):
                visited.append(
                    index if weights[index] + bars[index] > weights[visited[-1]] else visited[-1]
                )
            centre, spread = points[visited].mean(axis=0), np.cov(points[visited].T)
        return points[visited[2::3]].reshape(self.CHAINS, self.DRAWS, size)


FEW, STRONG = (0.6, -0.4, 0.3), (1.5, -1.0, 0.7)
SETTINGS = {
    "gaussian-sparse-50": Setting("gaussian", 50, 20, (1.0, -0.7, 0.5), 8),
    "gaussian-dense-100": Setting("gaussian", 100, 40, (0.3, -0.3, 0.3, 0.3, -0.3) * 5, 19),
    "gaussian-sparse-2000": Setting("gaussian", 2000, 12, (0.3, -0.2, 0.05), 6),
    "logistic-sparse-50": Setting("bernoulli", 50, 8, STRONG, 6),
    "logistic-dense-200": Setting("bernoulli", 200, 12, (0.4, -0.4, 0.4) * 3, 10),
    "counts-sparse-100": Setting("poisson", 100, 12, FEW, 6),
    "counts-dense-300": Setting("poisson", 300, 12, (0.12, -0.12, 0.12) * 3, 10),
    "censored-sparse-200": Setting("weibull", 200, 8, FEW, 6),
    "censored-dense-150": Setting("weibull", 150, 10, (0.25, -0.25) * 4, 8),
    "multilevel-sparse-320": Setting("gaussian", 320, 6, FEW, 8, groups=16, whole_groups=True),
    "multilevel-dense-150": Setting("gaussian", 150, 8, (0.4, -0.3, 0.3) * 2, 8, groups=50),
    "multilevel-logistic-120": Setting("bernoulli", 120, 4, (0.6, -0.4), 5, groups=30),
}
