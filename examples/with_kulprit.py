"""Hand a horseshoe's fit to kulprit."""

import warnings
from pathlib import Path

import bambi as bmb
import kulprit
import pandas as pd

from bambi_horseshoe import for_kulprit, hs

warnings.simplefilter("ignore", FutureWarning)  # kulprit uses names that Bambi has deprecated

data = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "nine_predictors_1.csv")
model = bmb.Model("y ~ x1 + ... + x9", data, priors=hs(p0=3, slab_scale=1))
idata = model.fit(random_seed=1)

search = kulprit.ProjectionPredictive(*for_kulprit(model, idata), rng=1)
search.project(early_stop=3)
print(search, search.compare(), sep="\n\n")
