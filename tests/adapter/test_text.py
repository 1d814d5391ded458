import io

import bambi as bmb
import numpy as np
import pandas as pd
import pytest

from bambi_horseshoe import hs
from tests.helpers import nine

DATA = nine()
DAYS = pd.date_range("2024-01-01", periods=4).repeat(25)
IDS = [f"P{i:03}" for i in range(100)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{x:.1f}".replace(".", ",") for x in DATA.x1], "read as text.*decimal=','"),
        (["1,5", "2"] * 50, "read as text.*decimal=','"),
        (["1.5", "2", "3", "?"] * 25, r"na_values=\['\?'\]"),
        (["5%", "7%"] * 50, "Remove the symbols"),
        ([1.5, 2, 3, "n.d."] * 25, "'n.d.'"),
        (DAYS, "dates"),
        (DAYS.date, "dates"),
        (DAYS.tz_localize("UTC"), "dates"),
        (DAYS - DAYS[0], "times"),
        (DAYS.strftime("%Y-%m-%d"), "dates"),
        (DAYS.strftime("%d.%m.%Y"), "dates"),
        (DAYS.strftime("%d-%b-%y %H:%M"), "dates"),
        (IDS, "identifier"),
        (pd.Categorical(IDS), "identifier"),
        (["a", "a ", "b", "b"] * 25, "differ only in spaces"),
        (DATA.x1 * 1j, "neither real numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_would_become_dummies_by_accident(values, message):
    data = DATA.assign(odd=values)
    with pytest.raises(ValueError, match=f"'odd'.*{message}"):
        bmb.Model("y ~ .", data, priors=hs())
    assert bmb.Model("y ~ . - odd", data, priors=hs()).horseshoes["mu"].D == 9


@pytest.mark.parametrize("formula", ["y ~ odd", "y ~ log(odd)", "y ~ I(odd)", "odd ~ x1"])
def test_decimal_commas_are_caught_wherever_they_are_used(formula):
    with pytest.raises(ValueError, match=r"odd.*decimal=','"):
        bmb.Model(formula, DATA.assign(odd=["1,5", "2,5"] * 50), priors=hs())


@pytest.mark.parametrize(
    ("formula", "options", "columns"),
    [
        ("y ~ . - id + C(id) + C(code) - code", {}, 9 + 99 + 1),
        ("y ~ .", {"categorical": ["id", "code"]}, 9 + 99 + 1),
        ("y ~ . + (1|id) + (1|code)", {}, 9),
    ],
)
def test_categories_that_were_asked_for(formula, options, columns):
    data = DATA.assign(id=IDS, code=["1", "2"] * 50)
    assert columns == bmb.Model(formula, data, priors=hs(), **options).horseshoes["mu"].D


def test_ordinary_factors_pass():
    data = DATA.assign(
        age=["18-25", "26-40", "41-65", "65+"] * 25,
        site=[f"site {i}" for i in range(20)] * 5,
        dose=pd.Categorical(["1", "2"] * 50),
        k=np.arange(100) % 3,
    )
    model = bmb.Model("y ~ .", data, priors=hs(), categorical="k")
    assert model.horseshoes["mu"].D == 9 + 3 + 19 + 1 + 2


def test_a_saved_index_is_not_a_predictor():
    with pytest.raises(ValueError, match="index_col=0"):
        bmb.Model("y ~ .", pd.read_csv(io.StringIO(DATA.to_csv())), priors=hs())
