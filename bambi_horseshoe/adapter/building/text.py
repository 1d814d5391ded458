"""Columns that would turn into dummies by accident: numbers, dates and identifiers."""

import re

import numpy as np
import pandas as pd

from ..formulas.syntax import quote

MAX_SWEPT_LEVELS = 50

_SIGNS = r"[-+−–(<>≤≥~'=\"$€£¥\s]*"
_NUMBER = re.compile(rf"{_SIGNS}[.,]?\d[\d.,'’_\s]*(?:[eE][-+−]?\d+)?[-)%\"$€£¥\s]*")
_MONTH = r"(?:\d{1,2}|[^\W\d]{3,9}\.?)"
_DATE = re.compile(
    rf"\s*(?:\d{{4}}[-/.]{_MONTH}[-/.]\d{{1,2}}|\d{{1,2}}[-/. ]{_MONTH}[-/. ](?:\d\d){{1,2}}"
    rf"|[^\W\d]{{3,9}}\.? \d{{1,2}}, \d{{4}}|\d{{1,2}}:\d\d(?::\d\d)?)(?:[T\s].*)?"
)


def refuse_misread_text(name: str, column: pd.Series) -> None:
    """Refuse text that is mostly dates or numbers, or whose levels differ only in spaces."""
    levels = _text_levels(column)
    keep = f"If these are categories, write C({quote(name)}) or pass categorical=[{name!r}]."
    dates = [level for level in levels if _DATE.fullmatch(level)]
    if 2 * len(dates) > len(levels):
        raise ValueError(
            f"The column {name!r} holds dates or times as text, such as {dates[0]!r}. Turn them "
            f"into numbers, such as days since the first, or {_leave_out(name)}. {keep}"
        )
    numbers = [level for level in levels if _NUMBER.fullmatch(level)]
    if 2 * len(numbers) > len(levels):
        raise ValueError(
            f"The column {name!r} holds numbers that were read as text. "
            f"{_why_text(levels, numbers)} {keep}"
        )
    refuse_padded_levels(name, column)


def refuse_padded_levels(name: str, column: pd.Series) -> None:
    seen: dict[str, str] = {}
    for level in _text_levels(column):
        if (twin := seen.setdefault(level.strip(), level)) != level:
            raise ValueError(
                f"The column {name!r} has the levels {twin!r} and {level!r}, which differ only in "
                f"spaces. Merge them with data[{name!r}].str.strip()."
            )


def refuse_identifier(name: str, column: pd.Series, swept: bool) -> None:
    """Refuse a column that labels rows. One that the formula names is given more room."""
    levels, rows = column.nunique(), len(column)
    many = levels > MAX_SWEPT_LEVELS
    mostly_unique = 2 * levels > rows and (levels > 10 or levels == rows > 3)
    if (many or mostly_unique) if swept else (many and mostly_unique):
        raise ValueError(
            f"The column {name!r} has {levels} different values in {rows} rows, such as "
            f"{column.iloc[0]!r}, so it looks like an identifier and would become {levels - 1} "
            f"dummies. Either {_leave_out(name)}, group by it with (1|{quote(name)}), or pass "
            f"categorical=[{name!r}] to get the dummies."
        )


def refuse_row_numbers(name: str, column: pd.Series) -> None:
    """Refuse the index that `to_csv` and R's `write.csv` save as a column without a name."""
    is_unnamed = re.fullmatch(r"Unnamed: \d+(\.\d+)?", name)
    if is_unnamed and column.dtype == np.int64 and column.is_unique:
        raise ValueError(
            f"The column {name!r} holds the row numbers of a saved table. Read the file with "
            f"read_csv(index_col=0), or {_leave_out(name)}."
        )


def refuse_other_type(name: str, column: pd.Series) -> None:
    raise ValueError(
        f"The column {name!r} holds dates, times or other values that are neither real numbers "
        f"nor text, such as {column.iloc[0]!r}. Turn them into numbers, such as days since the "
        f"first, or {_leave_out(name)}."
    )


def _text_levels(column: pd.Series) -> list[str]:
    return [level for level in column.unique().tolist() if isinstance(level, str)]


def _leave_out(name: str) -> str:
    return f"leave it out, as in 'y ~ . - {quote(name)}'"


def _why_text(levels: list[str], numbers: list[str]) -> str:
    unreadable = pd.to_numeric(pd.Series(numbers), errors="coerce").isna()
    if unreadable.any():
        example = numbers[int(unreadable.argmax())]
        if "," in example:
            return (
                f"One is {example!r}. Read the file with read_csv(decimal=',') if that is a "
                "decimal comma, or with thousands=','."
            )
        return (
            f"One is {example!r}. Remove the symbols, keeping ASCII digits and a leading '-' for "
            "negative values, then use pandas.to_numeric."
        )
    if others := sorted(set(levels) - set(numbers)):
        return (
            f"It also holds {others[0]!r}. Correct or drop that row; if it marks a missing value, "
            f"read the file with read_csv(na_values=[{others[0]!r}])."
        )
    return f"One is {numbers[0]!r}. Convert them with pandas.to_numeric."
