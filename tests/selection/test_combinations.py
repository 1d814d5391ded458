"""Each kind of model with each search, way of scoring and thing to do with the result."""

import numpy as np
import pytest

import selection
from tests.made_up import MODELS, frame, made_up_fit

pytestmark = pytest.mark.filterwarnings(
    "ignore:The reference model's draws", "ignore:Pareto k", "ignore:Clusters average"
)

SHAPES = [
    *MODELS.items(),
    ("weibull", "censored(z, status) ~ x + w + (1|h)"),
    ("poisson", "weighted(k, w) ~ 0 + x + z"),
    ("cumulative", "o ~ x + z + (x|h)"),
    ("t", "y ~ x + z + (1|h)"),
]


@pytest.mark.parametrize("method", ["forward", "l1"])
@pytest.mark.parametrize(("family", "formula"), SHAPES)
def test_every_way_to_score(family, formula, method, tmp_path):
    fit = made_up_fit(formula, frame(), family, shrunk=True)
    options = {"method": method, "nclusters": 1, "random_seed": 1}
    new = frame(20, seed=1).assign(h=[10, 99] * 10) if "C(h)" not in formula else frame(20, seed=1)
    sampled = selection.cv_varsel(*fit, cv_method="loo", nloo=10, **options)
    clustered = selection.cv_varsel(*fit, validate_search=False, nclusters_pred=4, **options)
    held_out = selection.varsel(*fit, test_data=new, **options)
    assert sampled.ranking == clustered.ranking == held_out.ranking
    for result in (sampled, clustered, held_out):
        assert np.isfinite(result.summary(["elpd", "mlpd"]).drop(columns="term")).all(axis=None)
    # With every term and every draw, the submodel is the reference.
    pointwise = sampled.pointwise
    np.testing.assert_allclose(pointwise["elpd"][-1], pointwise["reference_elpd"], atol=0.02)

    sampled.save(tmp_path / "result.nc")
    loaded = selection.load(tmp_path / "result.nc")
    assert repr(loaded) == repr(sampled)
    ours, theirs = (
        r.project(2, nclusters=3).log_predictive_density(new) for r in (sampled, loaded)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
