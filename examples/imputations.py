"""Pool a selection over multiple imputations of missing predictors."""

import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

import selection
from bambi_horseshoe import hs

rng = np.random.default_rng(1)
data = pd.DataFrame(rng.normal(size=(150, 8)) + rng.normal(size=(150, 1))).add_prefix("x")
data["y"] = data.x1 - 0.7 * data.x4 + rng.normal(size=150)
data[["x1", "x2"]] = data[["x1", "x2"]].mask(rng.random((150, 2)) < 0.15)


def impute(data):
    """Draw each missing value from a regression on the complete columns, in a bootstrap sample."""
    filled, x = data.copy(), data.dropna(axis=1).assign(one=1.0)
    for name in data.columns[data.isna().any()]:
        known, missing = (
            rng.choice(data[name].dropna().index, data[name].count()),
            data[name].isna(),
        )
        slopes, (squares,), *_ = np.linalg.lstsq(x.loc[known], data.loc[known, name])
        filled.loc[missing, name] = rng.normal(x[missing] @ slopes, np.sqrt(squares / len(known)))
    return filled


fits = []
for seed in range(5):
    model = bmb.Model("y ~ .", impute(data), priors=hs(p0=2))
    fits.append((model, model.fit(random_seed=seed)))
results = [selection.cv_varsel(*fit, random_seed=1) for fit in fits]

# Terms are pooled by their mean rank, and each row's predictive density by its mean.
# The imputations have seen y, so the scores are a little optimistic.
ranks = pd.DataFrame([{t: i + 1 for i, t in enumerate(each.ranking)} for each in results])
ranking = ranks.mean().sort_values()
elpd, reference = (
    logsumexp([each.pointwise[name] for each in results], axis=0)
    for name in ("elpd", "reference_elpd")
)
gaps = elpd - reference
curve = pd.DataFrame({"elpd_diff": gaps.sum(1), "se": gaps.std(1, ddof=1) * np.sqrt(len(data))})
size = min([*curve.index[curve.elpd_diff + curve.se >= 0], len(ranking)])
print("Mean rank:", ranking.to_string(), "", curve.rename_axis("size").round(1), sep="\n")

# The pooled posterior is the mixture of the projected ones.
terms = list(ranking.index[:size])
pooled = xr.concat(
    [selection.project(*fit, terms).idata.posterior.dataset for fit in fits], "chain"
)
print(
    f"\nPooled over {len(fits)} imputations:", pooled.to_dataframe().describe().round(2), sep="\n"
)
