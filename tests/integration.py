"""Posteriors with two modes, and their masses by numerical integration of the stated prior.

Nothing here uses the samplers' code. The priors are those of `hs`, with half-Cauchy tau and lambda.
"""

import bambi as bmb
import numpy as np
import pandas as pd
from scipy import special, stats

from bambi_horseshoe import hs
from bambi_horseshoe.diagnostics import mcse_mean

SLAB_DF = 4
DISPERSIONS = {"gaussian": "sigma", "negativebinomial": "alpha", "gamma": "alpha"}


def assert_mean(draws, expected):
    draws = np.asarray(draws, dtype=float)[..., None]
    assert abs(draws.mean() - expected) < 4 * mcse_mean(draws)[0]


def log_grid(low, high, step):
    return np.exp(np.arange(np.log(low), np.log(high), step))


def half_cauchy(value, scale=1.0):
    """The density of its logarithm."""
    return 2 / np.pi / (value / scale + scale / value)


def slab_density(slab, scale):
    """Of the logarithm."""
    return 2 * slab**2 * stats.invgamma.pdf(slab**2, SLAB_DF / 2, scale=SLAB_DF * scale**2 / 2)


def hidden_pair(effect, noise_columns=0, rows=100, gap=0.01):
    """The signal is in `end - start`. The other columns are orthogonal to everything."""
    rng = np.random.default_rng(0)
    start, hidden, noise = rng.normal(size=(3, rows))
    data = pd.DataFrame({"start": start, "end": start + gap * hidden, "y": effect * hidden + noise})
    known = np.column_stack([np.ones(rows), data])
    others = np.linalg.qr(np.column_stack([known, rng.normal(size=(rows, noise_columns))]))[0]
    return data.join(pd.DataFrame(others[:, 4:]).add_prefix("x"))


def gaussian_pair(data, pair, p0):
    """Under `hs(p0=p0)`: a grid of sigma, and its posterior probabilities.

    The coefficients and the intercept are integrated out in closed form. Columns other than the
    pair must be orthogonal to it, to each other and to the response.
    """
    rows, count, y = len(data), data.shape[1] - 1, data.y - data.y.mean()
    x = ((data[pair] - data[pair].mean()) / data[pair].std()).to_numpy()
    (own, cross), (a, b) = x[:, 0] @ x, x.T @ y
    sigmas, slabs = y.std() * log_grid(0.1, 1.5, 0.04), y.std() * log_grid(0.3, 1e5, 0.4)
    # Tau, and its products with lambda, over sigma.
    taus, products = log_grid(1e-7, 1e6, 0.5), log_grid(1e-11, 1e10, 0.5)
    given_tau = 0.5 * half_cauchy(products, taus[:, None])
    tau_prior = half_cauchy(taus, p0 / (count - p0) / np.sqrt(rows))
    heights = np.empty((len(sigmas), len(slabs)))
    for i, sigma in enumerate(sigmas):
        for k, slab in enumerate(slabs):
            v = 1 / (products**-2 + (sigma / slab) ** 2)
            first, second = own + 1 / v[:, None], own + 1 / v
            determinant = first * second - cross**2
            fitted = (a * a * second + b * b * first - 2 * a * b * cross) / determinant
            log_pair = 0.5 * (fitted / sigma**2 - np.log(determinant * v * v[:, None]))
            top = log_pair.max()
            both = ((given_tau @ np.exp(log_pair - top)) * given_tau).sum(axis=1)
            others = (given_tau @ (1 + v * own) ** -0.5) ** (count - 2)
            heights[i, k] = top + np.log(tau_prior @ (both * others))
    log_mass = special.logsumexp(heights, b=slab_density(slabs, 2.5 * y.std()), axis=1)
    log_mass += stats.t.logpdf(sigmas / y.std(ddof=0), 4) - (rows - 2) * np.log(sigmas)
    log_mass -= 0.5 * (y @ y / sigmas**2 + np.log(sigmas**2 + rows * (2.5 * y.std()) ** 2))
    return sigmas, special.softmax(log_mass)


def tiny_units(family, unit, rows=150):
    """One column, whose effect is 1 for each sd of it, recorded in units that make it tiny."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = {
        "gaussian": lambda: x + rng.normal(size=rows),
        "bernoulli": lambda: rng.binomial(1, special.expit(2 * x)),
        "poisson": lambda: rng.poisson(np.exp(x - 0.5)),
        "negativebinomial": lambda: rng.negative_binomial(3, 3 / (3 + np.exp(1 + x))),
        "gamma": lambda: rng.gamma(2, np.exp(x) / 2),
    }[family]()
    return pd.DataFrame({"x": unit * (x - x.mean()), "y": y})


def effect_share(data, family, intercept_sd, dispersion_mean):
    """The posterior probability that x has an effect of over 0.3 for each sd of it.

    The prior is `hs(sigma=1, autoscale=False)`, a normal intercept and an exponential dispersion.
    """
    sd, y = data.x.std(), data.y.to_numpy()
    intercepts, dispersions = np.arange(-1.5, 2.5, 0.06), log_grid(0.2, 12, 0.08)
    if family in ("bernoulli", "poisson"):
        dispersions = np.ones(1)
    aux = dispersions[:, None, None]
    log_prior = np.log(dispersions) - dispersions / dispersion_mean
    log_prior = log_prior[:, None] + stats.norm.logpdf(intercepts, 0, intercept_sd)

    def log_likelihood(effect):
        """With the intercept and the dispersion integrated out."""
        eta = intercepts[:, None] + effect * data.x.to_numpy() / sd
        rows = {
            "gaussian": lambda: stats.norm.logpdf(y, eta, aux),
            "bernoulli": lambda: stats.bernoulli.logpmf(y, special.expit(eta)),
            "poisson": lambda: stats.poisson.logpmf(y, np.exp(eta)),
            "negativebinomial": lambda: stats.nbinom.logpmf(y, aux, aux / (aux + np.exp(eta))),
            "gamma": lambda: stats.gamma.logpdf(y, aux, scale=np.exp(eta) / aux),
        }[family]()
        return special.logsumexp(rows.sum(axis=-1) + log_prior)

    products, slabs = log_grid(1e-10, 1e15, 0.3), log_grid(0.3, 1e13, 0.3)
    taus = log_grid(1e-12, 1e17, 0.3)
    weights = half_cauchy(taus, 0.01) @ half_cauchy(products, taus[:, None])
    weights = np.outer(weights, slab_density(slabs, 2.5))
    prior_sds = sd * (products[:, None] ** -2 + slabs**-2) ** -0.5
    effects = np.arange(0.33, 4, 0.06)
    density = [np.average(stats.norm.pdf(b, 0, prior_sds), weights=weights) for b in effects]
    large = special.logsumexp([log_likelihood(b) for b in effects], b=0.06 * np.array(density))
    # The rest of the prior is so near zero that the likelihood cannot tell.
    return special.expit(large - log_likelihood(0.0))


def tiny_units_model(family, unit, inert_columns=0):
    """The model that `effect_share` describes, and that share. Inert columns leave it as it is."""
    data = tiny_units(family, unit)
    inert = 1e-16 * np.random.default_rng(1).normal(size=(len(data), inert_columns))
    priors = {"common": hs(sigma=1, autoscale=False), "Intercept": bmb.Prior("Normal", sigma=2)}
    if name := DISPERSIONS.get(family):
        priors[name] = bmb.Prior("Exponential", lam=0.5)
    wider = data.join(pd.DataFrame(inert).add_prefix("z"))
    model = bmb.Model("y ~ .", wider, family, priors, "log" if family == "gamma" else None)
    return model, effect_share(data, family, intercept_sd=2, dispersion_mean=2)


def hidden_effect(family, kind, rows=300, columns=5):
    """Data whose largest effect hides, and the coefficient of x1 that brings it out."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).rename(columns=lambda j: f"x{j + 1}")
    hidden, group = data.x1.to_numpy(), np.arange(rows) % 60
    if kind == "between groups":
        hidden = hidden[group]
    eta = 3 * hidden + data.x2.to_numpy()
    if "groups" in kind:
        data["g"], eta = group.astype(str), eta + 0.5 * rng.normal(size=60)[group]
    partners = {"pair": data.x3, "sum": data.x3 + data.x4, "within groups": data.x3}
    data["x1"] = partners.get(kind, 0) + 1e-3 * hidden
    mean, share = np.exp(eta / 4), special.expit(eta / 4)
    latent = eta + rng.logistic(size=rows)
    data["y"], slope = {
        "gaussian": lambda: (eta + rng.normal(size=rows), 1),
        "bernoulli": lambda: (latent > 0, 1),
        "poisson": lambda: (rng.poisson(3 * mean), 1 / 4),
        "negativebinomial": lambda: (rng.negative_binomial(10, 10 / (10 + 9 * mean)), 1 / 4),
        "gamma": lambda: (rng.gamma(5, mean / 5), 1 / 4),
        "t": lambda: (eta + rng.standard_t(4, rows), 1),
        "beta": lambda: (rng.beta(30 * share, 30 * (1 - share)), 1 / 4),
        "weibull": lambda: (mean * rng.weibull(3, rows), 1 / 4),
        "cumulative": lambda: (pd.Categorical(np.digitize(latent, [-2, 0, 2]), ordered=True), 1),
        "categorical": lambda: (
            np.array(list("abc"))[
                (np.outer(eta, [0, 1, 1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
            ],
            1,
        ),
    }[family]()
    return data, 3e3 * slope


def calendar_years():
    rng = np.random.default_rng(0)
    year = rng.uniform(2000, 2020, 100)
    return pd.DataFrame({"year": year, "y": 0.05 * (year - 2010) ** 2 + 0.3 * rng.normal(size=100)})


def separated_pair(gap, seed, steepness=np.inf):
    """A binary response that `end - start` decides, or nearly, and two columns of noise."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=["start", "z1", "z2"])
    hidden = rng.normal(size=200)
    y = rng.binomial(1, special.expit(steepness * hidden))
    return data.assign(end=data.start + gap * hidden, y=y)


def logistic_pair(data, global_scale, intercept):
    """Slopes for each sd of `end - start`, and their posterior weights, by importance sampling.

    The slopes are steep, so the pair's coefficients are nearly opposite and have one size.
    `intercept` has the arguments of its normal prior.
    """
    difference, points = data.end - data.start, stats.qmc.Sobol(5, seed=0).random_base2(18)
    x = data[["start", "z1", "z2"]].assign(hidden=difference)
    x = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()])
    # The other coefficients are drawn in proportion to the slope, so that eta keeps its shape.
    slopes, shares = np.exp(1.3 + 4.5 * points[:, 0]), stats.logistic(0, 0.025)
    near, log_mass = shares.ppf(points[:, 1:]), np.zeros(len(points))
    for row, y in zip(x, data.y, strict=True):
        log_mass += special.log_expit((2 * y - 1) * slopes * (row[4] + near @ row[:4]))
    likely = log_mass > log_mass.max() - 18
    slopes, near, log_mass = slopes[likely], near[likely], log_mass[likely]
    log_mass += 5 * np.log(slopes) - shares.logpdf(near).sum(axis=1)
    log_mass += stats.norm.logpdf(slopes * near[:, 0], intercept["mu"], intercept["sigma"])
    # The density of a coefficient, on a grid of its size, given tau and the slab.
    sizes, products = log_grid(1e-7, 1e8, 0.05), log_grid(1e-9, 1e13, 0.4)
    taus, slabs = log_grid(1e-5, 1e9, 0.6), log_grid(50, 1e8, 0.4)
    sds = (products[:, None] ** -2 + slabs**-2) ** -0.5
    given_tau = half_cauchy(products, taus[:, None])
    density = np.array([given_tau @ stats.norm.pdf(size, 0, sds) for size in sizes])
    scales = np.outer(half_cauchy(taus, global_scale), slab_density(slabs, 2.5))
    pair = np.full((len(slopes), 2), data.end.std() / difference.std())
    cells = np.log(slopes[:, None] * np.abs(np.hstack([pair, near[:, 2:]])) / sizes[0]) / 0.05
    cells = cells.round().astype(int).clip(0, len(sizes) - 1)
    prior = [np.sum(scales * density[four].prod(axis=0)) for four in cells]
    return slopes, special.softmax(log_mass + np.log(prior))


def student_model(data, df):
    """Each column has a standard Student t prior, beside a horseshoe on one that is inert.

    Returns the model, a grid of sigma, and its posterior probabilities. There may be two columns.
    """
    x, y = (data - data.mean()).drop(columns="y"), (data.y - data.y.mean()).to_numpy()
    priors = {name: bmb.Prior("StudentT", nu=df, mu=0, sigma=1) for name in x}
    priors["Intercept"] = bmb.Prior("Normal", mu=data.y.mean(), sigma=y.std())
    priors["sigma"] = bmb.Prior("Exponential", lam=1 / y.std())
    inert = 1e-16 * np.random.default_rng(1).normal(size=len(y))
    priors["common"] = hs(sigma=1, autoscale=False)
    model = bmb.Model("y ~ .", data.assign(inert=inert), priors=priors)
    # Given the sds of which the priors are mixtures, the coefficients are gaussian.
    sds = np.stack(np.meshgrid(*[log_grid(0.05, 1e10, 0.25)] * x.shape[1]), -1)
    sds = sds.reshape(-1, x.shape[1])
    log_prior = np.sum(stats.invgamma.logpdf(sds**2, df / 2, scale=df / 2) + 2 * np.log(sds), 1)
    q, r = np.linalg.qr(x)
    left, sizes, _ = np.linalg.svd(r * sds[:, None])
    scores, sigmas = y @ q @ left, y.std() * log_grid(0.002, 3, 0.02)
    variances = sigmas[:, None, None] ** 2 + sizes**2
    heights = log_prior - 0.5 * np.sum(np.log(variances) + scores**2 / variances, axis=-1)
    log_mass = special.logsumexp(heights, axis=1) - sigmas / y.std()
    log_mass -= (len(y) - x.shape[1] - 2) * np.log(sigmas)
    squares = np.sum((y - q @ (y @ q)) ** 2)
    log_mass -= 0.5 * (squares / sigmas**2 + np.log(sigmas**2 + len(y) * y.var()))
    return model, sigmas, special.softmax(log_mass)
