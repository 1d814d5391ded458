"""The values between which each row's response could have been observed."""

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Response


def observable_range(response: Response) -> Array:
    """Each row's lower and upper limit, (2, rows), which may be infinite."""
    y, weights, censoring = response.y, response.weights, response.censoring
    return np.array(
        [-_upper_limits(-y, censoring < 0, weights), _upper_limits(y, censoring > 0, weights)]
    )


def _upper_limits(values: Array, is_limit: Array, weights: Array) -> Array:
    """A row that did not reach its limit gets the median of the limits beyond its value.

    Their distribution is Kaplan and Meier's estimate, so a limit that all rows share is found.
    """
    distinct, at = np.unique(values, return_inverse=True)
    stopped, total = np.bincount(at, weights * is_limit), np.bincount(at, weights)
    further = np.append(total[:0:-1].cumsum()[::-1], 0)
    # A value that was observed at a limit says nothing about whether its own limit is higher.
    beyond = np.cumprod(1 - stopped / np.maximum(stopped + further, 1e-300))
    halved = np.append(1, beyond)[at] / 2
    medians = np.append(distinct, np.inf)[np.searchsorted(-beyond, -halved * (1 + 1e-12))]
    return np.where(is_limit, values, np.maximum(medians, values))
