"""Find the few genes that separate two classes, among many more genes than patients."""

from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd

import selection
from bambi_horseshoe import hs, plot_coefficients, plot_m_eff, plot_shrinkage

rng = np.random.default_rng(1)
data = pd.DataFrame(rng.normal(size=(260, 300))).add_prefix("gene")
signal = 3 * data.gene7 - 3 * data.gene150
data["tissue"] = np.where(signal + rng.logistic(size=260) > 0, "tumour", "normal")
train, test = data[:60], data[60:]

model = bmb.Model("tissue[tumour] ~ .", train, "bernoulli", priors=hs(p0=3))
idata = model.fit(random_seed=1)

# Importance weights are unreliable on wide data, so each fold is refitted.
result = selection.cv_varsel(model, idata, cv_method="kfold", nterms_max=6, random_seed=1)
print(result, result.summary(["acc", "auc"]).round(2).to_string(), sep="\n\n")

small = result.project(result.suggest_size())
chance = small.predict(test).mean(["chain", "draw"]).values
accuracy = np.mean((chance > 0.5) == (test.tissue == "tumour"))
print(f"\n{small.formula} gets {accuracy:.0%} of {len(test)} new patients right.")

Path("output").mkdir(exist_ok=True)
for plot in (plot_coefficients, plot_shrinkage, plot_m_eff):
    plot(model, idata).figure.savefig(f"output/wide_{plot.__name__}.png")
result.plot_ranking().figure.savefig("output/wide_ranking.png")
