"""Array types, and the one way in which arrays too large for memory or cache are split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Seed = int | np.random.Generator | np.random.SeedSequence | None


def chunks(count: int, item_size: int, budget: int = 2**20) -> Iterator[slice]:
    """Slices over `count` items, each holding about `budget` numbers."""
    step = max(1, budget // max(item_size, 1))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def spans_to_indices(spans: list[slice]) -> Array:
    return np.array([i for span in spans for i in range(span.start, span.stop)], dtype=np.intp)


def beyond_rounding(low: Array, high: Array) -> Array:
    """Whether columns with these extremes vary. Those that do not count as constant."""
    return high - low > 4 * np.finfo(float).eps * np.maximum(np.abs(low), np.abs(high))


def column_means(x: Array, weights: Array | None = None) -> Array:
    return x.mean(axis=0) if weights is None else weights @ x / weights.sum()


def column_sds(x: Array, weights: Array | None = None, ddof: int = 0) -> Array:
    """A weight of 2 is the row twice. Fractions never make the sample smaller than its rows."""
    size = len(x) if weights is None else max(weights.sum(), np.count_nonzero(weights))
    squares = column_means((x - column_means(x, weights)) ** 2, weights)
    return np.sqrt(squares * size / max(size - ddof, 1))
