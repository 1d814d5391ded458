"""Reference models for the selection's tests, with posteriors that need no sampler."""

import json
from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr

from tests.helpers import DATA


@cache
def projpred_case(name):
    """A model, rstanarm's draws for it, and what projpred made of them."""
    expected = json.loads((DATA / f"{name}_expected.json").read_text())
    data, table = (pd.read_csv(DATA / f"{name}_{part}.csv") for part in ("data", "draws"))
    model = bmb.Model(expected["formula"], data, family=expected["family"])
    variables = {c: (("chain", "draw"), table[c].to_numpy().reshape(4, -1)) for c in table}
    coords = {"chain": np.arange(4), "draw": np.arange(100)}
    if levels := [column for column in table if column.startswith("g[")]:
        variables = {name: value for name, value in variables.items() if name not in levels}
        variables["g"] = ("chain", "draw", "g_dim"), table[levels].to_numpy().reshape(4, 100, -1)
        coords["g_dim"] = [level[2:-1] for level in levels]
    return model, xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)}), expected
