"""Fit submodels to the reference model's predictions."""

from ..reference import Reference
from .base import Fit, Projector, Targets, Terms
from .least_squares import LeastSquares
from .linearised import Linearised, is_nearly_linear
from .newton import Newton

__all__ = ["Fit", "Projector", "Targets", "Terms", "exact_projector", "search_projector"]


def exact_projector(reference: Reference) -> Projector:
    return LeastSquares(reference) if reference.family.least_squares else Newton(reference)


def search_projector(reference: Reference) -> Projector:
    """The quickest projector that is accurate enough to rank and score with."""
    projector = exact_projector(reference)
    if isinstance(projector, Newton) and is_nearly_linear(projector):
        return Linearised(projector)
    return projector
