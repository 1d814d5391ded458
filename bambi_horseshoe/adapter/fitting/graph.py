"""The horseshoe as a PyMC graph, in a form that is easy for NUTS."""

import copy
import math
from functools import cached_property, partial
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
from bambi.backend.terms import CommonTerm, HSGPTerm
from bambi.backend.utils import get_distribution_from_prior, noncentered_default_for
from bambi.terms import GroupSpecificTerm
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform

from ...arrays import Array
from ...calibration import Calibrated
from ..building.names import horseshoe_variables, variable_name
from ..predicting.outcome import fitted_frame
from ..predicting.recipes import Smooth
from ..priors.defaults import columns_of, is_centred, shrunk_terms
from ..priors.likelihood import observations
from ..reading.readout import horseshoe_of
from .fast_priors import group_sd_prior

UNBOUNDED = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Flat")
# The linear predictor must be positive under these likelihoods (by their endings) and links.
POSITIVE_MEANS = ("Gamma", "Wald", "Exponential", "Weibull", "Poisson", "NegativeBinomial")
SIGNED_LINKS = ("identity", "inverse", "inverse_squared")


def partly_centred(name: str, sigma: Any, information: Any, dims: Any) -> Any:
    """Normal coefficients around zero, sampled in units of their sd given all else.

    Where the prior is narrower than the likelihood this is the non-centred form, and where it is
    wider, the centred one. So a coefficient meets no funnel, whether it is shrunk or escapes.
    """
    width = pt.sqrt(1 + sigma**2 * information)
    return pm.Deterministic(
        name, pm.Normal(f"{name}_offset", sigma=width, dims=dims) * (sigma / width), dims=dims
    )


class Rescaled(Transform):
    """Samplers scatter their starting points by 1, whatever a coefficient's unit is."""

    name, ndim_supp = "rescaled", 0
    ndim = 0  # Bambi asks this of every argument of a prior

    def __init__(self, scale: Array) -> None:
        self.scale = scale

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value / self.scale

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value * self.scale

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + np.log(self.scale)


class Predictor(DistributionalComponent):
    """One parameter's linear predictor, with all shrunk coefficients in a single vector."""

    def __init__(self, component: Any, spec: Model) -> None:
        super().__init__(copy.copy(component))
        self.spec, self.calibrated = spec, spec.horseshoes.get(component.name)
        self.centred, self.classes = is_centred(spec, component), spec.response_term.coords
        noise = spec.null_fit.noise[component.name]
        self.null_information = observations(spec).counts / noise.sigma**2
        self.coefficients: Any = None  # of the live shrunk columns, as the prior sees them
        # The information about each variable, and the columns and grouping that it comes from.
        self.informed: list[tuple[Any, Array, Any]] = []
        self.has_wall = _has_wall(spec, component)
        self.component.terms = {key: self._reparametrised(t) for key, t in component.terms.items()}

    def inform(self, rows: Array) -> None:
        """Set the information of each variable from that of each row."""
        for shared, x, grouping in self.informed:
            if grouping is None:
                total = np.einsum("i,ij,ij->j", rows, x, x)
            else:
                total = np.asarray(grouping.T @ (rows[:, None] * x**2))
            shared.set_value(total.reshape(shared.type.shape))

    def build(self, pymc_backend: Any, bmb_model: Model) -> None:
        super().build(pymc_backend, bmb_model)
        if self.has_wall:
            # Sampling the log of the smallest linear predictor keeps NUTS from running into zero.
            term, rest = self.component.intercept_term, pt.min(self.output)
            name, given = variable_name(term), term.prior.args
            shifted = given | {"mu": given["mu"] + rest, "transform": transforms.log}
            lowest = get_distribution_from_prior(term.prior)(lowest_name(term), **shifted)
            self.output += pm.Deterministic(name, lowest - rest)

    def build_intercept(self, bmb_model: Model) -> None:
        if not self.has_wall:
            super().build_intercept(bmb_model)

    def build_common_terms(self, pymc_backend: Any, bmb_model: Model) -> None:
        for term in self.component.common_terms.values():
            if not term.shrunk and not term.constant:
                builder = CommonTerm(term)
                pymc_backend.model.add_coords(builder.coords)
                self.output += pt.dot(self._columns(term), builder.build(bmb_model))
        if (calibrated := self.calibrated) is not None:
            x = (columns_of(shrunk_terms(self.component)) - calibrated.centre) / calibrated.divisor
            self.shrunk_columns = x = np.ascontiguousarray(x[:, calibrated.live])
            self.coefficients = self._horseshoe(pymc_backend, calibrated, x)
            self.output += pt.dot(x, self.coefficients)

    def build_hsgp_terms(self, bmb_model: Model, pymc_backend: Any) -> None:
        """Bambi's own builder passes PyMC an argument that it no longer has."""
        for term in self.component.hsgp_terms.values():
            if term.drop_first:
                raise ValueError(f"PyMC no longer has drop_first. Leave it out of {term.name}.")
            builder, smooth = HSGPTerm(term), Smooth.of(term, fitted_frame(bmb_model))
            pymc_backend.model.add_coords(builder.coords)
            name, kernels = builder.name, builder.get_covariance_functions()
            spectra = [
                kernel.power_spectral_density(np.pi / 2 * smooth.orders / boundary)
                for kernel, boundary in zip(kernels, smooth.boundary, strict=True)
            ]
            dims = (f"{name}_weights_dim", *[f"{name}_by"] * (term.by_levels is not None))
            shape = tuple(len(builder.coords[dim]) for dim in dims)
            basis = smooth.basis(term.data, term.by)
            x: Array = (
                basis.reshape(len(basis), len(spectra), -1).swapaxes(1, 2).reshape(basis.shape)
            )
            # At high frequencies the density underflows, where its root has no gradient.
            sd = pt.sqrt(pt.stack(spectra, axis=1) + 1e-200).reshape(
                shape + (1,) * len(self.classes)
            )
            weights = partly_centred(
                f"{name}_weights", sd, self._information(x, shape), (*dims, *self.classes)
            )
            values = pt.dot(x, weights.reshape((x.shape[1], *map(len, self.classes.values()))))
            self.output += pm.Deterministic(name, values, dims=("__obs__", *self.classes))

    def build_offsets(self) -> None:
        for offset in self.component.offset_terms.values():
            self.output += offset.data.reshape(-1, *[1] * len(self.classes))

    def _columns(self, term: Any) -> Array:
        x = columns_of([term])
        return x - x.mean(axis=0) if self.centred and term.kind != "intercept" else x

    def _information(self, x: Array, shape: tuple[int, ...], grouping: Any = None) -> Any:
        shape += (1,) * len(self.classes)
        self.informed.append((pytensor.shared(np.ones(shape), shape=shape), x, grouping))
        return self.informed[-1][0]

    def _reparametrised(self, term: Any) -> Any:
        """A copy of the term with the same prior in a better form, where there is one."""
        if not isinstance(term.prior, Prior):
            return term
        term = copy.copy(term)
        grouped = isinstance(term, GroupSpecificTerm)
        term.prior = self._group_prior(term) if grouped else self._common_prior(term)
        return term

    def _common_prior(self, term: Any) -> Prior:
        prior = term.prior
        if prior.name not in UNBOUNDED or prior.dist or "transform" in prior.args:
            return prior
        information = self.null_information @ self._columns(term) ** 2
        scale = np.where(information > 0, information, 1.0) ** -0.5
        transform = Rescaled(scale.reshape(_shape(term) + (1,) * len(self.classes)))
        return Prior(prior.name, transform=transform, **prior.args)

    def _group_prior(self, term: Any) -> Prior:
        noncentered = term.prior.noncentered
        if noncentered is None:
            noncentered = noncentered_default_for(self.spec, self.component.name)
        if not noncentered or (sd := group_sd_prior(term.prior)) is None:
            return term.prior
        x = np.reshape(term.predictor, (term.shape[0], -1))
        dist = partial(partly_centred, information=self._information(x, _shape(term), term.grouper))
        return Prior("Normal", dist=dist, noncentered=False, sigma=sd)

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
        return partly_centred(
            f"{names.local}_coefficients_offset",
            sd[:, None] if self.classes else sd,
            self._information(x, (calibrated.D,)),
            (names.dim, *self.classes),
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
        for predictor in self.distributional_components.values():
            predictor.inform(predictor.null_information)

    @property
    def recorded(self) -> list[Any]:
        """The variables that a run keeps: all but the parameters that have a value for each row."""
        by_row = {variable_name(part) for part in self.spec.conditional_parameters.values()}
        return [variable for variable in self.model.unobserved_RVs if variable.name not in by_row]

    @property
    def work(self) -> float:
        """Roughly the multiplications in a gradient."""
        columns = sum(calibrated.D for calibrated in self.spec.horseshoes.values())
        return self.spec.response_term.shape[0] * (columns + 50) + 100 * columns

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


def lowest_name(intercept: Any) -> str:
    return f"{variable_name(intercept)}_lowest_offset"


def _has_wall(spec: Model, component: Any) -> bool:
    """Whether the linear predictor must be positive, and the intercept can see to that."""
    prior = getattr(component.intercept_term, "prior", None)
    return (
        component.is_parent
        and spec.family.likelihood.name.endswith(POSITIVE_MEANS)
        and spec.family.link[component.name].name in SIGNED_LINKS
        and prior is not None
        and prior.name in UNBOUNDED
        and "mu" in prior.args
        and not (prior.dist or "transform" in prior.args)
    )


def _shape(term: Any) -> tuple[int, ...]:
    return tuple(len(labels) for labels in term.coords.values())


def _half_t(name: str, df: float, scale: Any = 1.0, dims: str | None = None) -> Any:
    if math.isinf(df):
        return pm.HalfNormal(name, scale, dims=dims)
    if df == 1:
        return pm.HalfCauchy(name, scale, dims=dims)
    return pm.HalfStudentT(name, nu=df, sigma=scale, dims=dims)
