"""Choose covariates for a trial at many sites. The treatment, age and site always stay in."""

import bambi as bmb
import numpy as np
import pandas as pd

import selection
from bambi_horseshoe import hs

rng = np.random.default_rng(1)
data = pd.DataFrame(rng.normal(size=(300, 12))).add_prefix("marker")
site = rng.integers(15, size=300)
data = data.assign(site=site, treated=rng.integers(2, size=300), age=rng.normal(60, 10, 300))
mean = 0.5 * data.treated + 0.03 * data.age + 0.6 * data.marker3 - 0.4 * data.marker8
data["y"] = rng.normal(mean + rng.normal(size=15)[site])

# A term that is named here, with None for its default prior, is not shrunk.
priors = {"common": hs(p0=2), "treated": None, "age": None}
model = bmb.Model("y ~ . + (1|site)", data, priors=priors)
idata = model.fit(random_seed=1)

# Holding out whole sites scores the prediction for sites that the model has not seen.
kept = ["treated", "age", "1|site"]
result = selection.cv_varsel(model, idata, force=kept, groups="site", nterms_max=5, random_seed=1)
small = result.project(result.suggest_size())
print(result, small, sep="\n\n")

patients = data.iloc[[0, 0]].assign(site=[site[0], 99])
draws = small.predict(patients, random_seed=1).stack(sample=["chain", "draw"]).values
table = {"mean": draws.mean(axis=1), "sd": draws.std(axis=1)}
print("", pd.DataFrame(table, ["at a known site", "at a new site"]).round(2), sep="\n")
