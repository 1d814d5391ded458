"""A regression as plain arrays: what the adapter hands to the numerical code."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .arrays import Array


@dataclass(frozen=True, eq=False)
class Term:
    """A block of design columns that enters or leaves a model whole."""

    name: str  # as users wrote it; tables, plots and rankings show this
    variable: str  # its name in a posterior
    kind: Literal["intercept", "common", "group", "smooth"]
    columns: slice
    labels: tuple[str, ...]  # one for each column, such as "g[b]"
    # What it multiplies, with repeats: I(x**2):z has ("x", "x", "z"), and x|g has ("x", "|g").
    parts: tuple[str, ...] = ()
    shrunk: bool = False
    constant: bool = False  # carries no information: never counted, never a candidate
    # Group-specific terms only: the grouping factor, and for each column its level and which of
    # the term's sds it has.
    factor: str | None = None
    level: Array | None = None
    effect: Array | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """One linear predictor, `x @ coefficients + offset`, uncentred and in the data's units."""

    x: Array  # (rows, columns); the intercept, if there is one, is the first term
    terms: tuple[Term, ...]
    offset: Array  # (rows,)


class Draws(NamedTuple):
    """S draws, chain after chain, for K linear predictors and A further parameters."""

    coefficients: Array  # (S, K, columns)
    aux: Array  # (S, A), in the order of Family.parameters, or the thresholds
    group_sds: dict[str, Array]  # by term name, (S, effects)
    chains: int
