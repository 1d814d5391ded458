"""The prior on the effective number of coefficients, under four choices for tau.

After Piironen and Vehtari (2017). It needs no data. The plot goes to output/.
"""

import math
from pathlib import Path

import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bambi_horseshoe import hs, m_eff

original = {"slab_scale": math.inf, "sigma": 1}
priors = {
    "τ = τ0": hs(p0=5, fixed_tau=True, **original),
    "half-normal(τ0)": hs(p0=5, global_df=math.inf, **original),
    "half-Cauchy(τ0)": hs(p0=5, **original),
    "half-Cauchy(1)": hs(global_scale=1, **original),
}

rng, rows = np.random.default_rng(1), {}
figure, axes = plt.subplots(2, 4, figsize=(11, 4.6), layout="constrained")
for D, panels in zip((10, 1000), axes, strict=True):
    data = pd.DataFrame(rng.normal(size=(100, D + 1))).add_prefix("x").rename(columns={"x0": "y"})
    data = (data - data.mean()) / data.std()
    for (name, prior), ax in zip(priors.items(), panels, strict=True):
        model = bmb.Model("y ~ .", data, priors=prior)
        draws = m_eff(model, draws=20_000, random_seed=1).values.ravel()
        rows[D, name] = pd.Series(draws).describe([0.05, 0.5, 0.95])[["mean", "5%", "50%", "95%"]]
        top = D if D == 10 or prior.p0 is None else 50
        ax.hist(draws, np.linspace(0, top, 41))
        ax.set(title=f"{name}, D = {D:,}", xlabel="m_eff", yticks=[])

print(pd.DataFrame(rows).T.round(1))
Path("output").mkdir(exist_ok=True)
figure.savefig("output/paper_prior.png", dpi=80)
