import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from bambi_horseshoe import diagnostics


def chains(count=4, draws=500):
    """Autoregressions from antithetic to nearly stuck, one with ties and one off centre."""
    noise = np.random.default_rng(1).standard_t(4, size=(count, draws))
    series = [signal.lfilter([1], [1, -rho], noise) for rho in (-0.6, 0, 0.5, 0.9, 0.999)]
    return np.stack([*series, series[2].round(), noise + np.arange(count)[:, None]], axis=2)


@pytest.mark.parametrize("draws", [20, 101, 500])
def test_statistics_equal_arviz(draws):
    values = chains(draws=draws)
    axes = {"chain_axis": 0, "draw_axis": 1}
    assert diagnostics.ess_bulk(values) == pytest.approx(array_stats.ess(values, **axes))
    assert diagnostics.rhat(values) == pytest.approx(array_stats.rhat(values, **axes))


def test_tail_ess_and_monte_carlo_error_equal_arviz():
    values, axes = chains(), {"chain_axis": 0, "draw_axis": 1}
    tail = array_stats.ess(values, method="tail", prob=(0.05, 0.95), **axes)
    assert diagnostics.ess_tail(values) == pytest.approx(tail)
    assert diagnostics.mcse_mean(values) == pytest.approx(array_stats.mcse(values, **axes))


def test_problem_names_the_variables_that_fail():
    values = chains(draws=1000)
    good = {"a": values[..., 1], "constant": np.zeros((4, 1000))}
    assert diagnostics.convergence_problem(good) is None
    problem = diagnostics.convergence_problem(good | {"stuck": values[..., 4:5]})
    assert "for 'stuck':" in problem
    assert "only 3 draws" in diagnostics.convergence_problem({"a": values[:, :3]})


def test_one_in_a_hundred_may_have_a_higher_rhat_but_never_tau():
    ess, rhat = np.full(200, 1000.0), np.r_[1.02, np.ones(199)]
    assert not diagnostics.unconverged(ess, rhat, np.arange(200) == 1).any()
    assert diagnostics.unconverged(ess, rhat, np.arange(200) == 0).any()
    assert diagnostics.unconverged(ess[:50], rhat[:50], np.zeros(50, bool)).any()
