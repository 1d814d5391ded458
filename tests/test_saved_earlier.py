"""Fits, results and submodels that version 0.1.0 saved are users' data."""

import json

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import selection
from bambi_horseshoe import hs, summary
from tests.helpers import DATA

FOLDER = DATA / "format_1"
FRAME = pd.read_csv(FOLDER / "data.csv")
pytestmark = [
    pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.json"))),
    pytest.mark.filterwarnings("ignore::bambi_horseshoe.ConvergenceWarning"),  # they are short
]


def expected_of(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def model_of(name, data=FRAME):
    expected = expected_of(name)
    return bmb.Model(expected["formula"], data, expected["family"], hs(p0=1))


def test_a_submodel_gives_the_same_numbers(name):
    expected, small = expected_of(name), selection.load(FOLDER / f"{name}_submodel.nc")
    rows = FRAME.iloc[expected["rows"]]
    found = small.predict(rows).mean(("chain", "draw"))
    np.testing.assert_allclose(found, expected["prediction"], atol=1e-6)
    np.testing.assert_allclose(
        small.log_predictive_density(rows), expected["log_density"], atol=1e-6
    )
    assert dict(small.summary()["mean"]) == pytest.approx(expected["coefficients"], abs=1e-6)


def test_a_result_has_its_scores_and_projects(name):
    expected, result = expected_of(name), selection.load(FOLDER / f"{name}_result.nc")
    assert result.ranking == expected["ranking"]
    np.testing.assert_allclose(result.summary()["elpd"], expected["elpd"], atol=1e-6)
    assert result.project(2).terms == expected["ranking"][:2]


def test_a_fit_is_accepted_by_its_own_model_alone(name):
    expected, model = expected_of(name), model_of(name)
    idata = xr.load_datatree(FOLDER / f"{name}_fit.nc")
    assert len(summary(model, idata)) >= 3
    assert selection.varsel(model, idata, random_seed=1).ranking[0] == expected["ranking"][0]
    parent = model.family.likelihood.parent
    model.predict(idata, data=FRAME.iloc[expected["rows"]])
    # The saved submodel has all the terms that matter, but only some of the draws.
    gap = idata.posterior[parent].mean(("chain", "draw")) - np.array(expected["prediction"])
    assert np.all(np.abs(gap) < idata.posterior[parent].std(("chain", "draw")) / 2)
    with pytest.raises(ValueError, match="other values of the predictors"):
        summary(model_of(name, FRAME.assign(a=FRAME.a**2)), idata)
