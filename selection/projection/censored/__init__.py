"""The KL divergence of what can be observed, where some responses are censored.

The part of a distribution beyond the limits of observation rests on the family's form alone. A
submodel that had to match it would give up some of its fit to the part that anyone can see.
"""

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.families import Family, Response

from ..divergence import Divergence
from .binned import Binned
from .hazards import Hazards
from .tobit import Tobit


def censored_divergence(family: Family, response: Response, eta: Array, aux: Array) -> Divergence:
    """A closed form where there is one. `eta` and `aux` are a typical draw of the reference."""
    if family.name in ("weibull", "exponential") and response.censoring.min() >= 0:
        return Hazards(family, response)
    if family.name == "gaussian":
        return Tobit(family, response, eta)
    return Binned(family, response, eta, aux)
