"""Select against a reference that is not a Bambi model: a principal-component regression."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import selection

rng = np.random.default_rng(1)
hidden = rng.normal(size=70)
x = rng.normal(size=(70, 100))
x[:, :20] += 2 * hidden[:, None]  # twenty noisy measurements of what drives y
data = pd.DataFrame(x).add_prefix("x").assign(y=hidden + rng.normal(0, 0.7, 70))


def fit(train, rows, random_seed, draws=2000):
    """Draws of the mean of `rows`, and of sigma, from a regression with flat priors on `train`."""
    rng, components = np.random.default_rng(random_seed), PCA(3).fit(train.drop(columns="y"))
    z, new = (
        np.column_stack([np.ones(len(part)), components.transform(part.drop(columns="y"))])
        for part in (train, rows)
    )
    estimate, (squares,), *_ = np.linalg.lstsq(z, train.y)
    sigma = np.sqrt(squares / rng.chisquare(len(z) - 4, draws))
    noise = rng.multivariate_normal(np.zeros(4), np.linalg.inv(z.T @ z), draws)
    return (estimate + sigma[:, None] * noise) @ new.T, sigma


reference = selection.reference_model("y ~ .", data, *fit(data, data, 1), refit=fit)
result = selection.cv_varsel(reference, cv_method="kfold", nterms_max=12, random_seed=1)
print(result, result.project(result.suggest_size(thres_elpd=-4)), sep="\n\n")
