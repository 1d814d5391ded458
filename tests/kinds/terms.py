"""Each form of term, with its columns worked out by hand and its true coefficients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

ROWS = 360


def predictors(rng):
    """None has a mean of zero, so that a wrong undoing of the centring shows."""
    data = pd.DataFrame(rng.uniform(-0.8, 1.8, (ROWS, 4)), columns=["x1", "x2", "x3", "z"])
    return data.assign(
        f=rng.choice(list("abc"), ROWS),
        g=rng.choice(list("ABCDEFGH"), ROWS),
        h=rng.choice(list("stuvw"), ROWS),
        room=lambda rows: rows.g + rng.choice(list("123"), ROWS),
        t=rng.uniform(0.5, 2, ROWS),
    )


class Piece(NamedTuple):
    """One variable of the posterior. `columns` gives (rows, *dims)."""

    name: str
    columns: Callable
    truth: object  # the coefficients, or for group effects their sd
    dims: tuple[str, ...] = ()
    mean: float = 0.0  # of group effects

    @property
    def is_group(self):
        return "|" in self.name


class Terms(NamedTuple):
    text: str
    pieces: tuple[Piece, ...] = ()
    offset: Callable = lambda data: 0.0
    learns: bool = False  # whether its columns depend on all the rows


def dummies(column):
    return pd.get_dummies(column).to_numpy(float)


def spline(data):
    knots = np.r_[[data.z.min()] * 4, data.z.median(), [data.z.max()] * 4]
    return BSpline.design_matrix(data.z, knots, 3).toarray()[:, 1:]


def polynomial(data, degree):
    q, r = np.linalg.qr(np.vander(data.z, degree + 1, increasing=True))
    return (q * np.sign(np.diag(r)))[:, 1:]


def sines(data, boundary=3, count=5):
    z = data.z.to_numpy()[:, None] - (data.z.min() + data.z.max()) / 2
    return np.sin(np.pi * np.arange(1, count + 1) * (z + boundary) / 2 / boundary) / boundary**0.5


def single(name, column, truth, **options):
    return Terms(name, (Piece(name, column, truth),), **options)


def several(name, columns, truth, **options):
    return Terms(name, (Piece(name, columns, truth, (f"{name}_dim",)),), **options)


def group(name, effects=None, dim=None, sd=0.4, mean=0.0):
    grouping = name.partition("|")[2]

    def columns(data):
        groups = dummies(data[grouping.split(":")].agg(":".join, axis=1))
        return groups if effects is None else np.einsum("n...,ng->n...g", effects(data), groups)

    return Piece(name, columns, sd, (*filter(None, [dim]), f"{grouping}__factor_dim"), mean)


def contrasts(data):
    return dummies(data.f)[:, 1:]


SLOPES = Terms(
    "x1 + x2 + x3",
    tuple(
        Piece(name, lambda data, name=name: data[name].to_numpy(), truth)
        for name, truth in {"x1": 0.6, "x2": -0.4, "x3": 0.0}.items()
    ),
)
FACTOR = several("f", contrasts, [0.5, -0.4])
SMOOTH = "hsgp(z, m=5, L=3, scale=False)"
BY_LEVEL = Terms("(f|g)", (group("1|g"), group("f|g", contrasts, "f__expr_dim")))
TERMS = {
    "a factor": FACTOR,
    "sum contrasts": several(
        "S(f)", lambda data: dummies(data.f)[:, :2] - dummies(data.f)[:, 2:], [0.5, -0.4]
    ),
    "an interaction": single("x1:z", lambda data: data.x1 * data.z, 0.5),
    "a slope for each level": several(
        "x1:f", lambda data: contrasts(data) * data[["x1"]].to_numpy(), [0.5, -0.4]
    ),
    "a call": single("np.log(t)", lambda data: np.log(data.t), 0.7),
    "a call with a summary": single(
        "I(z - np.mean(z))", lambda data: data.z - data.z.mean(), 0.5, learns=True
    ),
    "a spline": several("bs(z, df=4)", spline, [0.9, -0.8, 0.7, 1.0], learns=True),
    "a polynomial": several("poly(z, 2)", lambda data: polynomial(data, 2), [6, -5], learns=True),
    "an offset": Terms("offset(np.log(t))", offset=lambda data: np.log(data.t.to_numpy())),
    "a smooth": Terms(
        SMOOTH,
        (Piece(f"{SMOOTH}_weights", sines, [0.3, 0.8, -0.6, 0.2, 0], (f"{SMOOTH}_weights_dim",)),),
    ),
    "group intercepts": Terms("(1|g)", (group("1|g"),)),
    "group slopes": Terms("(z|g)", (group("1|g"), group("z|g", lambda data: data.z))),
    "crossed groups": Terms("(1|g) + (1|h)", (group("1|g"), group("1|h"))),
    "nested groups": Terms("(1|g/room)", (group("1|g"), group("1|g:room"))),
    "an interaction by group": Terms(
        "(0 + x1:z|g)", (group("x1:z|g", lambda data: data.x1 * data.z),)
    ),
    "one polynomial by group": Terms(
        "(0 + poly(z, 1)|g)",
        (group("poly(z, 1)|g", lambda data: polynomial(data, 1)[:, 0], sd=6),),
        learns=True,
    ),
    "a spline by group": Terms(
        "(0 + bs(z, df=4)|h)",
        (group("bs(z, df=4)|h", spline, "bs(z, df=4)__expr_dim"),),
        learns=True,
    ),
    "a factor by group": BY_LEVEL,
    "a factor by two groupings": Terms(
        "(f|g) + (0 + f|h)",
        (*BY_LEVEL.pieces, group("f|h", lambda data: dummies(data.f), "f|h__expr_dim")),
    ),
}
