"""NUTS on the horseshoe's graph, tuned by a pilot run and repeated with more care if need be."""

import logging
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from bambi import Model
from pymc.backends.arviz import (
    coords_and_dims_for_inferencedata,
    dict_to_dataset,
    find_observations,
)

from ..arrays import Array
from ..diagnostics import MIN_ESS
from ..limits import require_memory
from ..messages import listed, warn
from ..threads import available_cores, single_threaded_blas
from .convergence import problem_with
from .draws import fingerprint
from .graph import Backend, Graph
from .graph_draws import as_bambi
from .likelihood import fixed_values, pointwise, row_information
from .names import variable_name

# Each is tried if the one before has diverged.
TARGET_ACCEPTS = (0.9, 0.98, 0.995, 0.999)
TUNE, PILOT_TUNE, PILOT_DRAWS, MOST_THINNING = 600, 150, 10, 8
# No further attempt is made if the last took more multiplications than this: a few minutes.
MOST_WORK = 2e11
NUTPIE_OPTIONS = {"discard_tuned_samples", "nuts", "initvals"}

_log = logging.getLogger("bambi")


def build(model: Model) -> None:
    backend = Backend(model)
    backend.model  # noqa: B018  (built on first use)
    model.backend, model.built = backend, True


def prior_predictive(
    model: Model,
    draws: int = 500,
    var_names: list[str] | None = None,
    omit_offsets: bool = True,
    random_seed: Any = None,
) -> xr.DataTree:
    """Bambi's, with the intercept at zero as in a posterior, and quick with thousands of terms."""
    graph = Graph(model)
    names = [variable.name for variable in graph.model.unobserved_RVs + graph.model.observed_RVs]
    if var_names is not None:
        dims = graph.model.named_vars_to_dims
        names = [name for name in names if name in var_names or "__obs__" not in dims.get(name, ())]
    idata = pm.sample_prior_predictive(draws, graph.model, names, random_seed)
    prior = as_bambi(graph, idata, ["prior"])["prior"].to_dataset()
    known = {*prior.data_vars, *names}
    if unknown := [name for name in var_names or () if name not in known]:
        raise ValueError(f"The model has no variable {listed(unknown)}.")
    wanted = prior.data_vars if var_names is None else set(var_names) & set(prior.data_vars)
    idata["prior"] = prior[
        [n for n in prior.data_vars if n in wanted and not (omit_offsets and n.endswith("_offset"))]
    ]
    return idata


def count_divergences(idata: xr.DataTree) -> int:
    stats = idata["sample_stats"].variables
    return int(stats["diverging"].values.sum()) if "diverging" in stats else 0


def run_nuts(
    model: Model,
    method: str | None,
    *,
    draws: int,
    chains: int,
    seed: Any,
    tune: int = TUNE,
    cores: int | None = None,
    **options: Any,
) -> xr.DataTree:
    """`options` are those of `pm.sample`. A `target_accept` among them is never overruled."""
    settings = _nuts_settings(options)
    graph, rng = Graph(model), np.random.default_rng(seed)
    columns = sum(calibrated.D for calibrated in model.horseshoes.values())
    require_memory(
        64 * columns * chains * (draws + tune),
        f"NUTS with {chains} × {draws:,} draws of {columns:,} coefficients",
        "Lower `draws` or `chains`, or use fewer columns.",
    )
    sampler = _Sampler(graph, method, settings, options, cores or available_cores(), rng)
    targets = [settings["target_accept"]] if "target_accept" in settings else list(TARGET_ACCEPTS)
    idata, thinning = sampler.pilot(), 1
    while True:
        sampler.inform(idata)
        idata = sampler.run(draws * thinning, tune, chains, targets[0])
        work = _steps(idata) * (model.response_term.shape[0] * (columns + 50) + 100 * columns)
        divergences = count_divergences(idata)
        interrupted = (
            _finished(idata) < draws * thinning or idata["posterior"].sizes["chain"] < chains
        )
        result = _tidied(graph, idata, 1 if interrupted else thinning, sampler.method)
        if interrupted:
            warn("Sampling was interrupted. The result holds the draws made so far.")
        if interrupted or work > MOST_WORK or not sampler.can_repeat:
            return result
        if divergences and len(targets) > 1:
            targets.pop(0)
            sampler.say(f"{divergences} divergences. Sampling again with smaller steps.")
        elif _is_short(model, result) and 2 * thinning <= MOST_THINNING:
            thinning *= 2 if thinning > 1 or work > MOST_WORK / 10 else 3
            sampler.say(f"Not converged yet. Sampling again, keeping one draw in {thinning}.")
        else:
            return result


def _nuts_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Take the step method's settings out of `options`, from all the places that PyMC allows."""
    if legacy := options.pop("nuts_sampler_kwargs", None):
        warn("'nuts_sampler_kwargs' has been replaced by 'nuts'.", FutureWarning)
    settings = (legacy or {}) | (options.pop("nuts", None) or {})
    for name in {"target_accept", "max_treedepth"} & set(options):
        if name in settings:
            raise ValueError(f"{name} is given twice: on its own and in `nuts`.")
        settings[name] = options.pop(name)
    if not 0 < settings.get("target_accept", 0.5) < 1:
        raise ValueError(
            f"target_accept must lie between 0 and 1, not {settings['target_accept']}."
        )
    return settings


def _is_short(model: Model, idata: xr.DataTree) -> bool:
    """Whether longer chains would help. A few draws were asked for as a quick look."""
    sizes = idata["posterior"].sizes
    return sizes["chain"] * sizes["draw"] >= 4 * MIN_ESS and problem_with(model, idata) is not None


def _steps(idata: xr.DataTree) -> float:
    stats = idata["sample_stats"].variables
    return float(np.nansum(stats["n_steps"].values)) if "n_steps" in stats else 0.0


def _finished(idata: xr.DataTree) -> int:
    """The draws that every chain has. After Ctrl-C, nutpie pads the shorter ones with NaN."""
    values = next(iter(idata["posterior"].data_vars.values())).values
    return int(np.isfinite(values.reshape(*values.shape[:2], -1)).any(axis=2).all(axis=0).sum())


def _tidied(graph: Graph, idata: xr.DataTree, thinning: int, method: str) -> xr.DataTree:
    kept = slice(thinning - 1, _finished(idata), thinning)
    groups = {name: node.to_dataset() for name, node in idata.children.items()}
    if "diverging" in (stats := groups["sample_stats"]) and thinning > 1:
        # A divergence counts even if its draw is dropped.
        groups["sample_stats"] = stats.assign(
            diverging=stats["diverging"].coarsen(draw=thinning).any().values.repeat(thinning, 1)
            | xr.zeros_like(stats["diverging"])
        )
    for name in {"posterior", "sample_stats"}:
        group = groups[name].isel(draw=kept)
        groups[name] = group.assign_coords(draw=np.arange(group.sizes["draw"]))
    result = as_bambi(graph, xr.DataTree.from_dict(groups), ["posterior", "warmup_posterior"])
    for name in {"posterior", "warmup_posterior"} & set(groups):
        group = result[name].to_dataset()
        result[name] = group.drop_vars([n for n in group.data_vars if n.endswith("_offset")])
    result["posterior"].attrs.update(sampler=method, **fingerprint(graph.spec))
    return result


class _Sampler:
    """Runs on one graph. nutpie is called directly where possible, to compile only once."""

    def __init__(
        self,
        graph: Graph,
        method: str | None,
        settings: dict[str, Any],
        options: dict[str, Any],
        cores: int,
        rng: np.random.Generator,
    ) -> None:
        self.graph, self.settings, self.cores, self.rng = graph, settings, cores, rng
        self.progressbar, self.quiet = options.pop("progressbar"), options.pop("quiet")
        self.options, self.start = options, _starting_values(graph, options.pop("initvals", None))
        plain = set(options) <= NUTPIE_OPTIONS and isinstance(self.start, dict)
        self.method = method or ("nutpie" if plain else "pymc")
        self.can_repeat = not {"callback", "trace", "step"} & set(options)
        parameters = {variable_name(part) for part in graph.spec.conditional_parameters.values()}
        self.names = [v.name for v in graph.model.unobserved_RVs if v.name not in parameters]
        self.compiled: Any = None
        if self.method == "nutpie" and plain:
            import nutpie

            self.say("Compiling the model for NUTS.")
            self.compiled = nutpie.compile_pymc_model(
                graph.model, var_names=self.names, initial_points=self.start
            )
        self.point_values = _parameter_values(graph)

    def say(self, message: str) -> None:
        if not self.quiet:
            _log.info(message)

    def pilot(self) -> xr.DataTree:
        if self.compiled is not None:
            idata = self._nutpie(PILOT_DRAWS, PILOT_TUNE, 2, {"maxdepth": 7}, progress_bar=False)
        else:
            start = self.start if isinstance(self.start, dict) else self.start[0]
            with warnings.catch_warnings(action="ignore"):
                idata = self._pymc(
                    PILOT_DRAWS,
                    PILOT_TUNE,
                    1,
                    nuts={"max_treedepth": 7},
                    nuts_sampler="pymc",
                    initvals=start,
                    quiet=True,
                )
        if _finished(idata) < PILOT_DRAWS:
            raise KeyboardInterrupt
        return idata

    def inform(self, idata: xr.DataTree) -> None:
        """Measure each row's information at some draws. The intercept-only fit understates it."""
        spec, posterior = self.graph.spec, idata["posterior"]
        free = [posterior.variables[variable.name].values for variable in self.graph.model.free_RVs]
        chains, count = free[0].shape[:2]
        picks = [(i % chains, count - 1 - i * count // 8) for i in range(8)]
        points = [self.point_values(*(values[pick] for values in free)) for pick in picks]
        log_likelihood = pointwise(spec, points[0])
        for name, predictor in self.graph.distributional_components.items():
            unit = spec.null_fit.noise[name].unit
            rows = np.median([row_information(log_likelihood, at, name, unit) for at in points], 0)
            data = predictor.inform(np.maximum(rows, 1e-3 * np.abs(rows).mean()))
            if self.compiled is not None:
                self.compiled = self.compiled.with_data(**data)

    def run(self, draws: int, tune: int, chains: int, target_accept: float) -> xr.DataTree:
        settings = self.settings | {"target_accept": target_accept}
        if self.compiled is None:
            shown = {"progressbar": self.progressbar, "quiet": self.quiet}
            chosen = {"nuts_sampler": self.method, "initvals": self.start or None}
            steps = {} if "step" in self.options else {"nuts": settings}
            return self._pymc(draws, tune, chains, **shown, **chosen, **steps, **self.options)
        if "max_treedepth" in settings:
            settings["maxdepth"] = settings.pop("max_treedepth")
        settings["save_warmup"] = not self.options.get("discard_tuned_samples", True)
        started = time.perf_counter()
        idata = self._nutpie(draws, tune, chains, settings, progress_bar=bool(self.progressbar))
        if "posterior" not in idata.children or not _finished(idata):
            raise KeyboardInterrupt
        coords, dims = coords_and_dims_for_inferencedata(self.graph.model)
        observed = find_observations(self.graph.model)
        idata["observed_data"] = dict_to_dataset(observed, coords=coords, dims=dims, sample_dims=[])
        idata["posterior"].attrs.update(
            sampling_time=time.perf_counter() - started, tuning_steps=tune
        )
        return idata

    def _nutpie(
        self, draws: int, tune: int, chains: int, settings: dict[str, Any], progress_bar: bool
    ) -> xr.DataTree:
        import nutpie

        with single_threaded_blas():
            return nutpie.sample(
                self.compiled,
                draws=draws,
                tune=max(tune, 1),
                chains=chains,
                cores=self.cores,
                seed=int(self.rng.integers(2**31)),
                progress_bar=progress_bar,
                **{"save_warmup": False} | settings,
            )

    def _pymc(self, draws: int, tune: int, chains: int, **options: Any) -> xr.DataTree:
        return pm.sample(
            draws,
            tune=tune,
            chains=chains,
            cores=min(self.cores, chains),
            random_seed=int(self.rng.integers(2**31)),
            model=self.graph.model,
            var_names=self.names,
            compute_convergence_checks=False,
            **options,
        )


def _starting_values(graph: Graph, given: Any) -> Any:
    """The intercepts start at the null fit. A flat prior's zero would break an inverse link."""
    spec, start = graph.spec, {}
    for name, component in spec.conditional_parameters.items():
        if (term := component.intercept_term) is not None:
            variable = graph.model[variable_name(term)]
            if getattr(graph.model.rvs_to_transforms.get(variable), "name", None) == "standard":
                start[variable.name] = spec.null_fit.estimates[name]
    each = given if isinstance(given, list | tuple) else [given]
    free = [variable.name for variable in graph.model.free_RVs]
    if unknown := [n for own in each for n in own or () if getattr(n, "name", n) not in free]:
        raise ValueError(
            f"initvals cannot start {listed(unknown)}: NUTS samples only {listed(free, 12)}."
        )
    merged = [start | (own or {}) for own in each]
    return merged if each is given else merged[0]


def _parameter_values(graph: Graph) -> Callable[..., dict[str, Array]]:
    """From values of the free variables to the linear predictors and the other parameters."""
    fixed = fixed_values(graph.spec)
    outputs = {name: part.output for name, part in graph.components.items() if name not in fixed}
    function = pm.compile(
        graph.model.free_RVs, list(outputs.values()), mode="FAST_COMPILE", on_unused_input="ignore"
    )
    rows = graph.spec.response_term.shape[0]

    def values(*free: Array) -> dict[str, Array]:
        found = dict(zip(outputs, function(*free), strict=True))
        for name in graph.distributional_components:
            found[name] = np.broadcast_to(found[name], (rows, *found[name].shape[1:])).copy()
        return fixed | found

    return values
