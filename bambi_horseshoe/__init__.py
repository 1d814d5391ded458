"""The regularized horseshoe prior for Bambi.

Importing this package lets `bambi.Model` take `priors=hs(...)`.
"""

from .adapter import hook
from .adapter.kulprit import for_kulprit
from .adapter.model import HorseshoeModel
from .diagnostics import ConvergenceWarning
from .plots import plot_coefficients, plot_m_eff, plot_shrinkage
from .prior import Horseshoe, hs, hs_plus, tau0
from .results import m_eff, shrinkage_factors, summary

__all__ = [
    "ConvergenceWarning",
    "Horseshoe",
    "HorseshoeModel",
    "for_kulprit",
    "hs",
    "hs_plus",
    "m_eff",
    "plot_coefficients",
    "plot_m_eff",
    "plot_shrinkage",
    "shrinkage_factors",
    "summary",
    "tau0",
]

hook.install()
