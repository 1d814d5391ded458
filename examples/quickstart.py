"""Fit with the horseshoe, rank the predictors, and predict with the few that matter."""

from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd

import selection
from bambi_horseshoe import hs, plot_coefficients, summary

rng = np.random.default_rng(1)
data = pd.DataFrame(rng.normal(size=(100, 9)), columns=[f"x{j}" for j in range(1, 10)])
data["y"] = 1 + data.x1 - 0.7 * data.x2 + 0.5 * data.x3 + rng.normal(size=100)
new_data = pd.DataFrame({"x1": [0, 1], "x2": [0, -1], "x3": [0, 1]})

model = bmb.Model("y ~ x1 + ... + x9", data, priors=hs(p0=3, slab_scale=1))
idata = model.fit(random_seed=1)
result = selection.cv_varsel(model, idata, random_seed=1)
small = result.project(result.suggest_size())
new_data["prediction"] = small.predict(new_data).mean(["chain", "draw"]).values

print(model, summary(model, idata).round(2).to_string(), result, small, new_data, sep="\n\n")

Path("output").mkdir(exist_ok=True)
plot_coefficients(model, idata).figure.savefig("output/coefficients.png")
result.plot().figure.savefig("output/selection.png")
print("\nThe plots are in output/.")
