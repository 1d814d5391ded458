"""All that prediction needs to know of a model, as plain data that outlives it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...arrays import Array
from ...design import Design, Term, select_terms, side_by_side
from ...families import Family
from ...limits import require_memory
from .new_data import checked
from .outcome import Outcome
from .recipes import GroupedRows, Product, Recipe

type Block = Array | GroupedRows


@dataclass(frozen=True, eq=False)
class Predictor:
    """The right-hand side of one parameter's formula."""

    terms: tuple[Term, ...]
    recipes: dict[str, Recipe]  # by term name
    offsets: tuple[Product, ...]
    class_axis: dict[str, Array]  # the dimension that runs over the linear predictors, if many

    @property
    def text(self) -> str:
        recipes = [self.recipes[term.name] for term in self.terms if term.kind != "intercept"]
        return " + ".join(recipe.text for recipe in [*recipes, *self.offsets])

    def select(self, names: Iterable[str]) -> "Predictor":
        terms = side_by_side(select_terms(self.terms, names))
        return replace(self, terms=terms, recipes={t.name: self.recipes[t.name] for t in terms})

    def check(self, data: pd.DataFrame) -> pd.DataFrame:
        recipes = [*self.recipes.values(), *self.offsets]
        return checked(data, (column for recipe in recipes for column in recipe.needs()))

    def blocks(self, data: pd.DataFrame) -> tuple[list[Block], Array]:
        """Each term's values on new rows, and the offset."""
        offset = sum((recipe.values(data)[:, 0] for recipe in self.offsets), np.zeros(len(data)))
        return [self.recipes[term.name].values(data) for term in self.terms], offset

    def design(self, data: pd.DataFrame) -> Design:
        return assemble(self.terms, *self.blocks(self.check(data)))


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A model with one formula and one of our families."""

    family: Family
    outcome: Outcome
    predictor: Predictor
    mean_variable: str
    aux_variables: tuple[str, ...]

    @property
    def formula(self) -> str:
        right = self.predictor.text
        intercept = any(term.kind == "intercept" for term in self.predictor.terms[:1])
        if not (intercept or self.family.has_thresholds):
            right = f"0 + {right}" if right else "0"
        return f"{self.outcome.text} ~ {right or 1}"

    def select(self, names: Iterable[str]) -> "Blueprint":
        """The intercept, then the named terms in that order."""
        return replace(self, predictor=self.predictor.select(names))


def assemble(terms: tuple[Term, ...], blocks: list[Block], offset: Array) -> Design:
    """Put the terms' values side by side."""
    shape = len(offset), terms[-1].columns.stop if terms else 0
    require_memory(
        8 * shape[0] * shape[1],
        f"a design of {shape[0]:,} rows and {shape[1]:,} columns",
        "Use fewer rows, terms or group levels.",
    )
    x, new_groups = np.zeros(shape, order="F"), {}
    for term, block in zip(terms, blocks, strict=True):
        if not isinstance(block, GroupedRows):
            x[:, term.columns] = block
            continue
        rows = np.flatnonzero(block.group >= 0)
        first = term.columns.start + term.effects * block.group[rows]
        x[rows[:, None], first[:, None] + np.arange(term.effects)] = block.x[rows]
        if len(rows) < len(x):
            new_groups[term.name] = ((-1 - block.group).clip(-1), block.x)
    return Design(x, terms, offset, new_groups)
