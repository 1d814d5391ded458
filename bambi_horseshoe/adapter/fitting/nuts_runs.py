"""Single runs of NUTS on a graph: by nutpie directly, or by anything that `pm.sample` offers."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.backends.arviz import dict_to_dataset, find_observations
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import join_nonshared_inputs, rewrite_pregrad
from pytensor.graph import vectorize_graph

from ...arrays import Array
from ...progress import compilation_bar, progress_bar
from ...threads import single_threaded_blas, warnings_ignored
from .graph import Graph
from .graph_draws import SAMPLE_DIMS

PILOT_TUNE, PILOT_DRAWS, PILOT_DEPTH = 150, 10, 7
# With fewer multiplications in a gradient, threads would only wait for each other.
WORTH_THREADS = 2e4


class PyMCRuns:
    """`options` go to `pm.sample` as they are."""

    def __init__(self, graph: Graph, name: str, start: Any, options: dict[str, Any]) -> None:
        self.graph, self.name, self.start, self.options = graph, name, start, options

    def pilot(self, seed: int) -> xr.DataTree:
        start = self.start if isinstance(self.start, dict) else self.start[0]
        options = {"nuts_sampler": "pymc", "initvals": start, "max_treedepth": PILOT_DEPTH}
        with warnings_ignored():
            return self._sample(PILOT_DRAWS, PILOT_TUNE, 1, seed, quiet=True, **options)

    def run(
        self, draws: int, tune: int, chains: int, seed: int, settings: dict[str, Any]
    ) -> xr.DataTree:
        options = self.options | {"nuts_sampler": self.name, "initvals": self.start or None}
        steps = {} if "step" in options else {"nuts": dict(settings)}
        return self._sample(draws, tune, chains, seed, **options, **steps)

    def _sample(self, draws: int, tune: int, chains: int, seed: int, **options: Any) -> xr.DataTree:
        return pm.sample(
            draws,
            tune=tune,
            chains=chains,
            random_seed=seed,
            model=self.graph.model,
            var_names=[variable.name for variable in self.graph.recorded],
            compute_convergence_checks=False,
            **options,
        )


class NutpieRuns:
    """Only the log density is compiled, and only once.

    `pm.sample` would compile two more functions for every run, which numba cannot cache. On small
    data that takes several times longer than the sampling.
    """

    name = "nutpie"
    OPTIONS = frozenset({"cores", "discard_tuned_samples", "progressbar", "quiet"})

    def __init__(self, graph: Graph, start: dict[Any, Any], options: dict[str, Any]) -> None:
        self.graph, model = graph, graph.model
        self.cores = options["cores"] if graph.work >= WORTH_THREADS else 1
        self.progressbar = bool(options["progressbar"])
        self.keeps_warmup = not options.get("discard_tuned_samples", True)
        point = make_initial_point_fn(model=model, overrides=start)(0)
        self.shapes = [point[value.name].shape for value in model.value_vars]
        self.start = np.concatenate([point[value.name].ravel() for value in model.value_vars])
        with compilation_bar(self.progressbar):
            self.density = _compiled_density(model, point)
            self.density(self.start)
        self.expand = _batched(model, graph.recorded)

    def pilot(self, seed: int) -> xr.DataTree:
        settings = {"maxdepth": PILOT_DEPTH, "save_warmup": False}
        return self._sample(PILOT_DRAWS, PILOT_TUNE, 2, seed, settings, "Warming up")

    def run(
        self, draws: int, tune: int, chains: int, seed: int, settings: dict[str, Any]
    ) -> xr.DataTree:
        settings = {{"max_treedepth": "maxdepth"}.get(k, k): v for k, v in settings.items()}
        settings["save_warmup"], started = self.keeps_warmup, time.perf_counter()
        idata, model = (
            self._sample(draws, tune, chains, seed, settings, "Sampling"),
            self.graph.model,
        )
        idata["observed_data"] = dict_to_dataset(
            find_observations(model),
            coords={dim: np.array(labels) for dim, labels in model.coords.items()},
            dims={name: list(dims) for name, dims in model.named_vars_to_dims.items()},
            sample_dims=[],
        )
        elapsed = time.perf_counter() - started
        idata["posterior"].attrs.update(sampling_time=elapsed, tuning_steps=tune)
        return idata

    def _sample(
        self, draws: int, tune: int, chains: int, seed: int, settings: dict[str, Any], task: str
    ) -> xr.DataTree:
        import nutpie

        total, done = chains * (draws + tune), 0
        with single_threaded_blas(), progress_bar(task, total, self.progressbar) as advance:

            def report(progress: list[Any]) -> None:
                nonlocal done
                before, done = done, sum(chain.finished_draws for chain in progress)
                advance(done - before)

            idata = nutpie.sample(
                self._as_nutpie_model(),
                draws=draws,
                tune=max(tune, 1),
                chains=chains,
                cores=self.cores,
                seed=seed,
                progress_bar=False,
                progress_callback=report,
                **settings,
            )
        groups = {name: node.to_dataset() for name, node in idata.children.items()}
        return xr.DataTree.from_dict(self._named(_complete(groups)))

    def _as_nutpie_model(self) -> Any:
        from nutpie.compiled_pyfunc import from_pyfunc

        # Unlike the function around it, this holds no state, so the chains can share it.
        compiled = getattr(self.density.vm, "jit_fn", None)
        shared = [variable.get_value() for variable in self.density.get_shared()]
        if compiled is None:  # it is private, so a later PyTensor may lack it
            compiled, shared, self.cores = self.density, [], 1

        def density(point: Array) -> tuple[float, Array]:
            value, gradient = compiled(point, *shared)
            return float(value), gradient

        def scattered(seed: int) -> Array:
            return self.start + np.random.default_rng(seed).uniform(-1, 1, len(self.start))

        return from_pyfunc(
            len(self.start),
            lambda: density,
            lambda *_: lambda point: {"point": point.copy()},
            [self.start.dtype],
            [self.start.shape],
            ["point"],
            make_initial_point_fn=scattered,
        )

    def _named(self, groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes])
        dims = self.graph.model.named_vars_to_dims
        for name, group in groups.items():
            if "point" not in group:
                # netCDF cannot hold the messages, most of which are None.
                groups[name] = group[[key for key in group.data_vars if group[key].dtype != object]]
                continue
            points = group["point"].values
            parts = np.split(points.reshape(-1, ends[-1]), ends[:-1], axis=1)
            free = (
                part.reshape(-1, *shape) for part, shape in zip(parts, self.shapes, strict=True)
            )
            variables = {}
            for variable, values in zip(self.graph.recorded, self.expand(*free), strict=True):
                own = values.shape[values.ndim - variable.ndim :]
                if values.ndim == variable.ndim:  # a constant
                    values = np.tile(values, (len(parts[0]),) + (1,) * variable.ndim)
                unnamed = [f"{variable.name}_dim_{axis}" for axis in range(variable.ndim)]
                axes = (*SAMPLE_DIMS, *dims.get(variable.name, unnamed))
                variables[variable.name] = axes, values.reshape(*points.shape[:2], *own)
            groups[name] = group.drop_vars("point").assign(variables)
        return groups


def _complete(groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """After Ctrl-C, the chains that had begun to draw, cut to the same length."""
    if "point" not in groups.get("posterior", ()):
        raise KeyboardInterrupt
    lengths = np.isfinite(groups["posterior"]["point"].values[..., 0]).sum(axis=1)
    if not lengths.any():
        raise KeyboardInterrupt
    length = max(lengths, key=lambda count: count * (lengths >= count).sum())
    kept = {"chain": np.flatnonzero(lengths >= length)}
    return {
        name: group.isel(kept | ({} if "warmup" in name else {"draw": slice(length)}))
        for name, group in groups.items()
    }


def _compiled_density(model: pm.Model, point: dict[str, Array]) -> Any:
    (density,), joined = join_nonshared_inputs(point, [model.logp()], model.value_vars)
    density = rewrite_pregrad(density)
    function = pm.compile([joined], [density, pt.grad(density, joined)], mode="NUMBA")
    with suppress(AttributeError):  # numba compiles at the first call
        function.vm.jit_fn.targetoptions["nogil"] = True
    return function


def _batched(model: pm.Model, variables: list[Any]) -> Any:
    """From many values of the unconstrained variables to those of `variables`, in NumPy."""
    batches = {value: pt.tensor(shape=(None, *value.type.shape)) for value in model.value_vars}
    outputs = vectorize_graph(model.replace_rvs_by_values(variables), batches)
    return pm.compile(
        list(batches.values()), outputs, mode="FAST_COMPILE", on_unused_input="ignore"
    )
