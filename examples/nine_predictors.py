"""A walk through two small data sets, in which only x1, x2 and x3 have an effect.

The odd predictors are closely correlated, and so are the even ones, which makes the three hard to
find in 100 rows. The plots go to output/.
"""

from pathlib import Path

import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import selection
from bambi_horseshoe import hs, m_eff, plot_coefficients, summary

FOLDER = Path(__file__).parents[1] / "tests" / "data"
Path("output").mkdir(exist_ok=True)

for number in (1, 2):
    raw = pd.read_csv(FOLDER / f"nine_predictors_{number}_raw.csv")
    data = (raw - raw.mean()) / raw.std()
    model = bmb.Model("y ~ x1 + ... + x9", data, priors=hs(p0=3, slab_scale=1))
    idata = model.fit(random_seed=1)
    print(f"\nData set {number}\n\n{summary(model, idata).round(3).to_string()}")

    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    plot_coefficients(model, idata, axes[0])

    model.predict(idata, "response", random_seed=1)
    draws = idata.posterior_predictive["y"]
    low, middle, high = draws.quantile([0.05, 0.5, 0.95], ["chain", "draw"]).values
    axes[1].errorbar(data.y, middle, [middle - low, high - middle], fmt=".", elinewidth=0.4)
    axes[1].axline((0, 0), slope=1, color="0.4")
    axes[1].set(xlabel="Observed", ylabel="Predicted, with 90% intervals")

    fours = ((4 - raw.mean()) / raw.std()).drop("y").to_frame().T
    model.predict(idata, "response", fours, random_seed=1)
    draws = idata.posterior_predictive["y"].values
    low, high = np.quantile(draws, [0.025, 0.975])
    print(f"\nWhere every raw predictor is 4: {draws.mean():.2f}, 95% from {low:.2f} to {high:.2f}")

    means = {}
    for p0 in (1, 3, 8):
        other = bmb.Model("y ~ x1 + ... + x9", data, priors=hs(p0=p0, slab_scale=1))
        fit = other.fit(random_seed=1)
        means[f"p0 = {p0}"] = {
            **summary(other, fit)["mean"],
            "m_eff": m_eff(other, fit).mean().item(),
        }
    print(f"\nPosterior means under other guesses:\n{pd.DataFrame(means).round(2)}")

    result = selection.cv_varsel(model, idata, random_seed=1)
    print(f"\n{result}\n\n{result.project(result.suggest_size())}")
    result.plot(deltas=True, ax=axes[2])
    figure.savefig(f"output/nine_predictors_{number}.png")
