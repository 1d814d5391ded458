"""Data that several test files use."""

from pathlib import Path

import pandas as pd

from benchmarks.datasets import simulated

DATA = Path(__file__).parent / "data"


def nine(number=1, raw=False):
    return pd.read_csv(DATA / f"nine_predictors_{number}{'_raw' if raw else ''}.csv")


def simulate(family="gaussian", rows=100, columns=10):
    """Columns x1, x2, ... and y, with real effects of x1, x2 and x3."""
    return simulated(family, rows, columns)
