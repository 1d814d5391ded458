"""A weight counts rows, in the priors as in the likelihood. The rows' order changes nothing."""

import bambi as bmb
import numpy as np
import pytest

import selection
from tests.kinds.table import rows
from tests.kinds.truth import pointwise, prepared

pytestmark = [
    pytest.mark.usefixtures("uncompiled"),
    pytest.mark.filterwarnings("ignore::bambi_horseshoe.ConvergenceWarning"),  # of made-up draws
]


def prior_numbers(model):
    def numbers(prior):
        for value in prior.args.values() if isinstance(prior, bmb.Prior) else ():
            yield from np.ravel(value) if isinstance(value, np.ndarray) else numbers(value)

    terms = [term for each in model.conditional_parameters.values() for term in each.terms.values()]
    parts = *model.marginal_parameters.values(), *terms
    found = [x for part in parts for x in numbers(getattr(part, "prior", None))]
    for each in model.horseshoes.values():
        found += [each.tau0, each.n, each.sigma, each.unit, *each.centre, *each.divisor]
    return found


def assert_same_model(truth, one, other):
    """The same priors and likelihood give the same posterior, so nothing needs to be sampled."""
    # The intercept-only fit is a numerical maximum, which may be flat.
    np.testing.assert_allclose(prior_numbers(one), prior_numbers(other), rtol=2e-3, atol=2e-3)
    fits = [(model, truth.made_up_fit(model)) for model in (one, other)]
    np.testing.assert_allclose(*(pointwise(*fit).sum(axis=1) for fit in fits))
    if truth.kind.is_projected:
        tables = (selection.project(*fit, ["x1"]).summary() for fit in fits)
        np.testing.assert_allclose(*tables, rtol=1e-4, atol=1e-5)


@rows(where=lambda kind: kind.form != "weighted")
def test_weights_of_one_on_rows_in_another_order(kind):
    truth, model, _ = prepared(kind)
    shuffled = truth.data.sample(frac=1, random_state=0).assign(w=1)
    assert_same_model(truth, model, truth.model(shuffled, weighted=True))


@rows(where=lambda kind: kind.form != "weighted" and not (kind.terms and kind.terms.learns))
def test_a_weight_is_a_number_of_rows(kind):
    truth = prepared(kind)[0]
    # They depend on a predictor, so they move the means and sds that the priors go by.
    weights = np.where(truth.data.x1 > 0.5, 2, 1) * (np.arange(len(truth.data)) % 20 != 5)
    data = truth.data.assign(w=weights)
    repeated = data.loc[data.index.repeat(weights)]
    assert_same_model(truth, truth.model(data, weighted=True), truth.model(repeated))
