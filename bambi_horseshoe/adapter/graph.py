"""The horseshoe as a PyMC graph.

The priors are stated as they are defined. What makes them easy for NUTS is in the transforms.
"""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from bambi import Model, Prior
from bambi.backend import PyMCModel
from bambi.backend.model_components import (
    ConstantComponent,
    DistributionalComponent,
    ResponseComponent,
)
from bambi.backend.terms import CommonTerm
from bambi.backend.utils import noncentered_default_for
from bambi.terms import GroupSpecificTerm
from pymc.logprob.transforms import Transform

from ..arrays import Array
from ..calibration import Calibrated
from .default_priors import columns_of, is_centred, shrunk_terms
from .fast_priors import group_sd_prior
from .likelihood import observations
from .names import horseshoe_variables, variable_name
from .readout import horseshoe_of

UNBOUNDED = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Flat")


class InStandardErrors(Transform):
    """Sample a coefficient in units of its sd given all else, which `information` estimates.

    Where the prior is narrower than the likelihood this is the non-centred form, and where it is
    wider, the centred one. So a coefficient meets no funnel, whether it is shrunk or escapes.
    """

    name, ndim_supp = "standard", 0
    ndim = 0  # Bambi asks this of every argument of a prior

    def __init__(self, information: Any) -> None:
        self.information = information

    def precision(self, *inputs: Any) -> Any:
        return self.information

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value * pt.sqrt(self.precision(*inputs))

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value / pt.sqrt(self.precision(*inputs))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) - 0.5 * pt.log(self.precision(*inputs))


class NormalInStandardErrors(InStandardErrors):
    def precision(self, *inputs: Any) -> Any:
        return self.information + inputs[-1] ** -2


class Predictor(DistributionalComponent):
    """One parameter's linear predictor, with all shrunk coefficients in a single vector."""

    def __init__(self, component: Any, spec: Model) -> None:
        super().__init__(copy.copy(component))
        self.spec, self.calibrated = spec, spec.horseshoes.get(component.name)
        self.centred, self.classes = is_centred(spec, component), spec.response_term.coords
        self.coefficients: Any = None  # of the live shrunk columns, as the prior sees them
        # The information about each variable, and the columns and grouping that it comes from.
        self.informed: list[tuple[Any, Array, Any]] = []
        self.component.terms = {key: self._reparametrised(t) for key, t in component.terms.items()}

    def inform(self, rows: Array) -> dict[str, Array]:
        """Set the information of each variable from that of each row."""
        for shared, x, grouping in self.informed:
            if grouping is None:
                total = np.einsum("i,ij,ij->j", rows, x, x)
            else:
                total = np.asarray(grouping.T @ (rows[:, None] * x**2))
            shared.set_value(total.reshape(shared.type.shape))
        return {shared.name: shared.get_value() for shared, _, _ in self.informed}

    def build_common_terms(self, pymc_backend: Any, bmb_model: Model) -> None:
        for term in self.component.common_terms.values():
            if not term.shrunk and not term.constant:
                builder = CommonTerm(term)
                pymc_backend.model.add_coords(builder.coords)
                self.output += pt.dot(self._columns(term), builder.build(bmb_model))
        if (calibrated := self.calibrated) is not None:
            x = (columns_of(shrunk_terms(self.component)) - calibrated.centre) / calibrated.divisor
            x = np.ascontiguousarray(x[:, calibrated.live])
            self.coefficients = self._horseshoe(pymc_backend, calibrated, x)
            self.output += pt.dot(x, self.coefficients)

    def build_offsets(self) -> None:
        for offset in self.component.offset_terms.values():
            self.output += offset.data.reshape(-1, *[1] * len(self.classes))

    def _columns(self, term: Any) -> Array:
        x = columns_of([term])
        return x - x.mean(axis=0) if self.centred and term.kind != "intercept" else x

    def _information(self, x: Array, shape: tuple[int, ...], grouping: Any = None) -> Any:
        shape += (1,) * len(self.classes)
        name = f"{self.component.name} information {len(self.informed)}"
        self.informed.append((pytensor.shared(np.ones(shape), name, shape=shape), x, grouping))
        return self.informed[-1][0]

    def _reparametrised(self, term: Any) -> Any:
        """A copy of the term whose prior has a transform, if it can take one."""
        prior = term.prior
        if not isinstance(prior, Prior) or getattr(term, "shrunk", False):
            return term
        if isinstance(term, GroupSpecificTerm):
            usual = noncentered_default_for(self.spec, self.component.name)
            if (
                not group_sd_prior(prior)
                or not (prior.noncentered, usual)[prior.noncentered is None]
            ):
                return term
            x = np.reshape(term.predictor, (term.shape[0], -1))
            information = self._information(x, _shape(term), term.grouper)
        elif prior.name in UNBOUNDED and prior.dist is None and "transform" not in prior.args:
            x = self._columns(term)
            if term.constant or not x.any(axis=0).all():
                return term
            information = self._information(x, _shape(term))
        else:
            return term
        kind = NormalInStandardErrors if prior.name == "Normal" else InStandardErrors
        term = copy.copy(term)
        term.prior = Prior(prior.name, noncentered=False, transform=kind(information), **prior.args)
        return term

    def _horseshoe(self, backend: Any, calibrated: Calibrated, x: Array) -> Any:
        prior, names = calibrated.shrinkage, horseshoe_variables(self.spec, self.component.name)
        backend.model.add_coord(names.dim, horseshoe_of(self.spec, self.component.name).labels)
        scale = prior.global_scale
        if prior.tau_has_sigma:
            scale = scale * backend.components["sigma"].output
        if prior.fixed_tau:
            tau = pm.Deterministic(names.tau, pt.as_tensor(scale, dtype=float))
        else:
            tau = _half_t(names.tau, prior.global_df, scale)
        if prior.second_df is None:
            local = _half_t(names.local, prior.df, dims=names.dim)
        else:
            first = _half_t(f"{names.local}_1_offset", prior.df, dims=names.dim)
            second = _half_t(f"{names.local}_2_offset", prior.second_df, dims=names.dim)
            local = pm.Deterministic(names.local, first * second, dims=names.dim)
        slab = pt.as_tensor(np.float64(prior.slab_scale))
        if math.isfinite(prior.slab_scale) and math.isfinite(prior.slab_df):
            half = prior.slab_df / 2
            slab = slab / pt.sqrt(pm.Gamma(f"{names.slab}_offset", half, half))
        slab = pm.Deterministic(names.slab, slab)
        sd = ((tau * local) ** -2 + slab**-2) ** -0.5
        return pm.Normal(
            f"{names.local}_coefficients_offset",
            sigma=sd[:, None] if self.classes else sd,
            dims=(names.dim, *self.classes),
            transform=NormalInStandardErrors(self._information(x, (calibrated.D,))),
        )


class Graph(PyMCModel):
    """The graph that is sampled. Thousands of terms would choke it, so they have no variables."""

    def __init__(self, spec: Model) -> None:
        super().__init__()
        self.spec, self.model = spec, pm.Model(coords=spec.response_term.coords, model=None)
        with self.model:
            for name, component in spec.marginal_parameters.items():
                self.components[name] = ConstantComponent(component)
            for name, component in spec.conditional_parameters.items():
                self.components[name] = Predictor(component, spec)
            for component in self.components.values():
                component.build(self, spec)
            self.response_component = ResponseComponent(spec.response_term)
            self.response_component.build(self, spec)
            self.names_terms = False
            if spec.potentials:
                self.name_terms()
                self.build_potentials(spec)
        counts = observations(spec).counts
        for name, predictor in self.distributional_components.items():
            predictor.inform(counts / spec.null_fit.noise[name].sigma ** 2)

    def name_terms(self) -> None:
        """Give each shrunk or constant term its variable, as Bambi's own graph has."""
        if self.names_terms:
            return
        self.names_terms = True
        for predictor in self.distributional_components.values():
            for term, (dims, value) in term_values(predictor, predictor.coefficients).items():
                self.model.add_coords(CommonTerm(term).coords)
                pm.Deterministic(variable_name(term), pt.as_tensor(value), self.model, dims)


class Backend(PyMCModel):
    """`model.backend`. Its graph is built on first use, which the fast sampler never makes."""

    def __init__(self, spec: Model) -> None:
        super().__init__()
        self.spec = spec
        del self.model

    @cached_property
    def model(self) -> pm.Model:
        graph = Graph(self.spec)
        graph.name_terms()
        self.components, self.response_component = graph.components, graph.response_component
        return graph.model


def term_values(predictor: Predictor, coefficients: Any) -> dict[Any, Any]:
    """Each shrunk or constant term's dims and coefficients in the data's units.

    `coefficients` is a tensor or an array, with the D live columns along its first axis.
    """
    values, calibrated, first = {}, predictor.calibrated, 0
    if calibrated is not None:
        padding = (-1,) + (1,) * (coefficients.ndim - 1)
        if len(calibrated.live) > calibrated.D:
            coefficients = coefficients[calibrated.live.cumsum() - 1]
        coefficients = coefficients * (calibrated.live / calibrated.divisor).reshape(padding)
    for term in predictor.component.common_terms.values():
        dims, shape = (*CommonTerm(term).coords, *predictor.classes), _shape(term)
        if term.shrunk:
            values[term] = dims, coefficients[slice(first, first + shape[0]) if shape else first]
            first += math.prod(shape)
        elif term.constant:
            values[term] = dims, np.zeros(shape + tuple(map(len, predictor.classes.values())))
    return values


def _shape(term: Any) -> tuple[int, ...]:
    return tuple(len(labels) for labels in term.coords.values())


def _half_t(name: str, df: float, scale: Any = 1.0, dims: str | None = None) -> Any:
    if math.isinf(df):
        return pm.HalfNormal(name, scale, dims=dims)
    if df == 1:
        return pm.HalfCauchy(name, scale, dims=dims)
    return pm.HalfStudentT(name, nu=df, sigma=scale, dims=dims)
