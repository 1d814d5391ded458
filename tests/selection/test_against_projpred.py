import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import selection
from tests.helpers import DATA
from tests.references import projpred_case

pytestmark = pytest.mark.filterwarnings("ignore:The reference model's draws", "ignore:Pareto k")

CASES = ["gaussian", "bernoulli", "binomial", "poisson"]


@pytest.mark.parametrize("case", CASES)
def test_search_and_scores(case):
    """Its validated scores keep each row in its own fold, so `test_left_out` checks ours."""
    model, idata, expected = projpred_case(case)
    one_cluster = selection.varsel(model, idata, nclusters=1)
    assert one_cluster.ranking == expected["one_cluster_validated"]["ranking"]
    result = selection.cv_varsel(model, idata, validate_search=False, nclusters=None)
    expected = expected["all_draws_unvalidated"]
    assert result.ranking == expected["ranking"]
    summary = result.summary()
    for column in ("elpd", "elpd_se", "elpd_diff", "elpd_diff_se"):
        np.testing.assert_allclose(summary[column], expected[column], atol=0.01, rtol=0)
    assert result.reference["elpd"] == pytest.approx(expected["reference_elpd"], abs=0.01)
    assert result.suggest_size() == expected["suggested_size"]


@pytest.mark.parametrize("case", CASES)
def test_projected_draws(case):
    model, idata, expected = projpred_case(case)
    posterior = selection.project(model, idata, expected["projected_terms"]).idata.posterior
    assert (posterior.sizes["chain"], posterior.sizes["draw"]) == (4, 100)
    for name, theirs in pd.read_csv(DATA / f"{case}_projected.csv").items():
        ours = posterior["g"].sel(g_dim=name[2:-1]) if name.startswith("g[") else posterior[name]
        np.testing.assert_allclose(ours.to_numpy().ravel(), theirs, atol=0.005, rtol=0)


@pytest.mark.filterwarnings("ignore:.*refits have not converged")
@pytest.mark.parametrize("method", ["forward", "l1"])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_kfold_and_l1_on_rstanarms_refits(family, method):
    expected = json.loads((DATA / "l1_and_kfold.json").read_text())[family]
    data = pd.read_csv(DATA / f"{family}_data.csv")
    names, folds = sorted(expected[method]["ranking"]), np.arange(len(data)) % 3

    def predictions(draws):
        draws = np.array(draws)
        eta = draws[:, :1] + draws[:, 1 : 1 + len(names)] @ data[names].to_numpy().T
        return (eta, draws[:, -1]) if family == "gaussian" else (expit(eta), None)

    def refit(train, _, seed):
        (held_out,) = set(folds) - set(folds[train.index])
        return predictions(expected["draws"][1 + held_out])

    formula, whole = f"y ~ {' + '.join(names)}", predictions(expected["draws"][0])
    reference = selection.reference_model(formula, data, *whole, family=family, refit=refit)
    result = selection.cv_varsel(reference, method=method, folds=folds, nclusters=1)
    assert result.ranking == expected[method]["ranking"]
    for column in ("elpd", "elpd_se"):
        np.testing.assert_allclose(result.summary()[column], expected[method][column], atol=0.01)
