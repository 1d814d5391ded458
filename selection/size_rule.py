"""Which size of submodel is good enough."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import special

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.messages import choose, warn

from .statistics import STATISTICS, Estimates, Evidence, estimate

ONE_SE = math.erfc(1 / math.sqrt(2))
# The share of the variance that an exact fit leaves. What its scores differ by is rounding and
# Monte Carlo error, which all rows share, so that no standard error shows it.
EXACT = 1e-12


@dataclass(frozen=True)
class SizeRule:
    """See `Result.suggest_size`."""

    stat: str = "elpd"
    alpha: float = ONE_SE
    pct: float = 0.0
    thres_elpd: float | None = None
    end: str = "upper"

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, Real) and 0 < self.alpha <= 1):
            raise ValueError(f"alpha must be above 0 and at most 1, not {self.alpha!r}.")
        if not (isinstance(self.pct, Real) and 0 <= self.pct <= 1):
            raise ValueError(f"pct is a share from 0 to 1, such as 0.05, not {self.pct!r}.")
        if self.thres_elpd is None:
            return
        if not (isinstance(self.thres_elpd, Real) and self.thres_elpd <= 0):
            raise ValueError(
                f"thres_elpd is the elpd_diff to exceed, such as -4, not {self.thres_elpd!r}."
            )
        if self.stat not in ("elpd", "mlpd", "gmpd"):
            raise ValueError(f"thres_elpd does not apply to {self.stat!r}. Use pct, or 'elpd'.")

    @property
    def standard_errors(self) -> float:
        return float(special.ndtri(1 - self.alpha / 2))

    def first(self, evidence: Evidence, n_candidates: int | None = None) -> int | None:
        """The smallest size that qualifies, if there is one. That of all candidates always does."""
        good = self._meets(evidence, estimate(evidence, self.stat))
        good[-1] |= len(good) - 1 == n_candidates
        return int(good.argmax()) if good.any() else None

    def suggest(self, evidence: Evidence, n_candidates: int) -> int:
        size, estimates = self.first(evidence, n_candidates), estimate(evidence, self.stat)
        gain = self._gain(estimates)
        closest = int(np.argmax(np.nan_to_num(gain, nan=-np.inf)))
        gap = (
            f"the closest, size {closest}, has an {self.stat}_diff of "
            f"{estimates.diff[closest]:.3g} (SE {estimates.diff_se[closest]:.2g})"
        )
        if size is None:
            raise ValueError(
                f"No size up to {len(gain) - 1} qualifies: {gap}. Select again with a higher "
                f"nterms_max (there are {n_candidates:,} candidates), or accept a small "
                "loss, as with suggest_size(thres_elpd=-4) or suggest_size(pct=0.05)."
            )
        falls_short = estimate(evidence, "elpd").diff[size] < -4
        if falls_short and not self._meets(evidence, estimates)[size]:
            warn(f"Even with all candidates, submodels predict worse than the reference: {gap}.")
        return size

    def _gain(self, estimates: Estimates) -> Array:
        return STATISTICS[self.stat].sign * estimates.diff[:-1]

    def _meets(self, evidence: Evidence, estimates: Estimates) -> Array:
        side = 1 if choose("type", self.end, ("upper", "lower")) == "upper" else -1
        gain = self._gain(estimates)
        bound = gain + side * self.standard_errors * estimates.diff_se[:-1]
        good = bound >= (self.pct * gain[0] if self.pct else 0)
        if self.thres_elpd is not None:
            good |= estimate(evidence, "elpd").diff[:-1] > self.thres_elpd
        if not STATISTICS["R2"].obstacle(evidence):
            good |= estimate(evidence, "R2").value[:-1] > 1 - EXACT
        return good
