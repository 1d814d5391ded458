"""Assign each row to a fold."""

from typing import Any

import numpy as np
import pandas as pd

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.messages import listed

from ..reference import Reference

type Split = tuple[Array, Array]  # the rows to fit to, and those to score


def make_folds(reference: Reference, folds: Any, count: int, seed: int) -> list[Split]:
    """Every row is scored in exactly one fold."""
    if hasattr(folds, "split") and not isinstance(folds, str | bytes):
        return _from_splitter(reference, folds)
    labels = _at_random(reference, count, seed) if folds is None else _labels(reference, folds)
    return [
        (np.flatnonzero(labels != fold), np.flatnonzero(labels == fold))
        for fold in range(labels.max() + 1)
    ]


def _at_random(reference: Reference, count: int, seed: int) -> Array:
    rows = len(reference.index)
    if count > rows:
        raise ValueError(f"K={count} is more than the {rows} rows. Lower K.")
    order, response = np.random.default_rng(seed).permutation(rows), reference.response
    if reference.family.is_classifier:
        # Dealt out class by class, each fold gets its share of each.
        order = order[np.argsort(response.per_trial[order], kind="stable")]
    labels = np.empty(rows, dtype=int)
    labels[order] = np.arange(rows) % count
    return labels


def _labels(reference: Reference, folds: Any) -> Array:
    data, index = reference.data, reference.index
    if isinstance(folds, str):
        if data is None or folds not in data:
            columns = listed([] if data is None else data.columns, 10)
            raise ValueError(f"folds={folds!r} is not a column of the data, which has {columns}.")
        folds = data[folds].to_numpy()
    elif isinstance(folds, pd.Series) and not folds.index.equals(index):
        if not (folds.index.is_unique and index.isin(folds.index).all()):
            raise ValueError(
                "The index of folds does not match the data's. Pass folds.to_numpy() to match "
                "rows by position."
            )
        folds = folds.loc[index]
    if np.shape(folds) != (len(index),):
        raise ValueError(
            f"folds must be a column's name, a scikit-learn splitter, or a label for each of the "
            f"{len(index):,} rows that the model was fitted to, but it has shape {np.shape(folds)}."
            " For a number of random folds, write K; if rows were dropped, name a column."
        )
    labels, distinct = pd.factorize(pd.Series(folds), sort=True)
    if (labels < 0).any():
        raise ValueError(f"folds is missing for the rows {listed(index[labels < 0])}. Fill them.")
    if len(distinct) < 2:
        raise ValueError("folds has only one label, which leaves no rows to fit to. Give more.")
    return labels


def _from_splitter(reference: Reference, splitter: Any) -> list[Split]:
    rows = len(reference.index)
    try:
        splits = list(splitter.split(reference.design.x, reference.response.y))
    except ValueError as error:
        raise ValueError(
            f"The splitter given as folds failed: {error} To hold out whole groups, pass the name "
            "of their column, or a label for each row, as folds."
        ) from error
    splits = [(np.asarray(training), np.asarray(test)) for training, test in splits]
    scored = np.sort(np.concatenate([test for _, test in splits]))
    if not np.array_equal(scored, np.arange(rows)) or any(np.isin(*s).any() for s in splits):
        raise ValueError(
            "The splitter given as folds must hold out each row exactly once, as KFold and "
            "StratifiedKFold do. To score on one set of rows, use varsel(test_data=...)."
        )
    return splits
