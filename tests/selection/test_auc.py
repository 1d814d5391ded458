"""AUC compares rows under one model, and no statistic leaves its range."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.metrics import roc_auc_score

import selection
from bambi_horseshoe import hs
from selection.validation import importance
from selection.validation.pairs import weight_below
from tests.helpers import fitted

pytestmark = pytest.mark.filterwarnings("ignore:The reference model.s draws", "ignore:Pareto k")


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    data = (
        pd.DataFrame(rng.normal(size=(150, 3)))
        .add_prefix("x")
        .assign(flag=rng.integers(2, size=150))
    )
    data["y"] = rng.binomial(1, special.expit(2.5 * data.flag + 0.5 * data.x1 - 1.4))
    return fitted("y ~ .", data.sort_values("y"), "bernoulli", hs(p0=2))


@pytest.mark.parametrize(
    "options", [{}, {"nloo": 20}, {"validate_search": False}, {"method": "l1"}]
)
def test_under_loo_a_constant_and_a_flag_have_their_own_auc(fit, options):
    result, data = selection.cv_varsel(*fit, random_seed=1, **options), fit[0].data
    table = result.summary("auc")
    assert table.auc[:2].tolist() == pytest.approx([0.5, roc_auc_score(data.y, data.flag)])
    assert table.auc_se[0] == pytest.approx(0, abs=1e-12)
    assert abs(table.auc_diff.iloc[-1]) <= 3 * table.auc_diff_se.iloc[-1] < 0.1


def test_under_loo_noise_has_no_auc_on_average():
    areas = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(60, 3))).add_prefix("x").assign(y=np.arange(60) % 2)
        result = selection.cv_varsel(
            *fitted(
                "y ~ .", data, "bernoulli", hs(p0=1), draws=400, compute_convergence_checks=False
            ),
            cv_method="loo",
            nclusters=1,
            nclusters_pred=1,
            random_seed=1,
        )
        areas.append(result.summary("auc").auc[1:].mean())
    assert abs(np.mean(areas) - 0.5) < 3 * np.std(areas) / np.sqrt(len(areas)) < 0.1


def test_under_loo_small_groups_of_noise_have_no_auc_on_average():
    areas = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.normal(size=60), "g": np.arange(60) // 3})
        data["y"] = rng.integers(2, size=60)
        fit = fitted(
            "y ~ x + (1|g)",
            data,
            "bernoulli",
            hs(p0=0.5),
            draws=300,
            compute_convergence_checks=False,
        )
        result = selection.cv_varsel(
            *fit, force="1|g", nterms_max=0, cv_method="loo", ndraws_pred=100
        )
        areas.append(result.summary("auc").auc[0])
    assert abs(np.mean(areas) - 0.5) < 3 * np.std(areas) / np.sqrt(len(areas)) < 0.1


def test_batches_of_sorted_rows_have_both_classes(fit, monkeypatch):
    whole = selection.cv_varsel(*fit, nterms_max=2, random_seed=1)
    monkeypatch.setattr(importance, "MOST_ROWS", 50)
    dealt = selection.cv_varsel(*fit, nterms_max=2, random_seed=1)
    np.testing.assert_allclose(dealt.pointwise.elpd, whole.pointwise.elpd, atol=1e-3)
    np.testing.assert_allclose(dealt.summary("auc").auc, whole.summary("auc").auc, atol=0.01)


def test_kfold_pools_the_pairs_within_folds(fit):
    folds = np.resize([0, 1, 1, 2, 2, 2], 150)
    result, y = selection.cv_varsel(*fit, folds=folds, random_seed=1), fit[0].data.y.to_numpy()
    table, mean = result.summary("auc"), result.pointwise["mean"][2].values

    def pooled(rows):
        parts = [rows[folds[rows] == fold] for fold in range(3)]
        pairs = [y[part].sum() * (1 - y[part]).sum() for part in parts]
        return np.average([roc_auc_score(y[part], mean[part]) for part in parts], weights=pairs)

    assert table.auc[0] == 0.5
    assert table.auc[2] == pytest.approx(pooled(np.arange(150)))
    samples = np.random.default_rng(1).integers(150, size=(300, 150))
    assert table.auc_se[2] == pytest.approx(np.std([pooled(rows) for rows in samples]), rel=0.15)


def test_folds_without_pairs_are_refused(fit):
    data, mean = fit[0].data, np.random.default_rng(1).uniform(0.3, 0.7, (4000, 150))
    outside = selection.reference_model(
        "y ~ .", data, mean, family="bernoulli", refit=lambda *_: mean
    )
    result = selection.cv_varsel(outside, folds=2 * data.y + data.flag, nterms_max=1)
    assert "auc" not in result.reference
    with pytest.raises(ValueError, match="no fold or sample has rows of both classes"):
        result.summary("auc")


@pytest.mark.parametrize("nloo", [None, 8])
def test_values_and_bars_stay_within_range(nloo):
    data = pd.DataFrame({"x": np.linspace(-2, 2, 40), "z": np.resize([0.0, 1, 3], 40)})
    fit = fitted("y ~ .", data.assign(y=(data.x > 0) ^ (data.index == 22)), "bernoulli", hs(p0=1))
    for seed in range(5):
        result = selection.cv_varsel(*fit, cv_method="loo", nloo=nloo, random_seed=seed)
        for stat, low, high in [
            ("auc", 0, 1),
            ("acc", 0, 1),
            ("rmse", 0, np.inf),
            ("elpd", -np.inf, 0),
        ]:
            assert result.summary(stat)[stat].between(low, high).all()
            for deltas in (False, True) if seed == 0 else ():
                (bars,) = result.plot(stat, deltas=deltas, alpha=0.001).containers[0][2]
                ends = np.array(bars.get_segments())[..., 1] + deltas * result.reference[stat]
                assert low - 1e-12 <= ends.min() <= ends.max() <= high + 1e-12


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1))
def test_weight_below_counts_ties_half(pairs):
    values, weights = np.array(pairs, dtype=float).T
    expected = ((values < values[:, None]) + (values == values[:, None]) / 2) @ weights
    assert weight_below(values / 5, weights).tolist() == expected.tolist()
