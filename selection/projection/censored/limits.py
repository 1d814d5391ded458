"""The values between which each row's response could have been observed."""

import numpy as np
from scipy import stats

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Response


def observable_range(response: Response) -> Array:
    """Each row's lower and upper limit, (2, rows), which may be infinite."""
    lower = -_upper_limits(-response.y, response.censoring < 0)
    return np.array([lower, _upper_limits(response.y, response.censoring > 0)])


def _upper_limits(values: Array, is_limit: Array) -> Array:
    """A row that did not reach its limit gets the median of the limits beyond its value.

    Their distribution is Kaplan and Meier's estimate, so a limit that all rows share is found.
    """
    if not is_limit.any():
        return np.full(len(values), np.inf)
    # A value that was observed at a limit shows only that its own limit is no lower.
    reached = stats.CensoredData(values[is_limit], right=np.nextafter(values[~is_limit], -np.inf))
    beyond = stats.ecdf(reached).sf
    halved = beyond.evaluate(np.nextafter(values, -np.inf)) / 2
    medians = np.append(beyond.quantiles, np.inf)[np.searchsorted(-beyond.probabilities, -halved)]
    return np.where(is_limit, values, medians)
