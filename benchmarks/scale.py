"""Time wide and tall data, each case in a process of its own so that its memory is known.

Run, on an idle machine: python -m benchmarks.scale --data FOLDER
"""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path

import bambi as bmb
import matplotlib

import bambi_horseshoe as bh
import selection
from bambi_horseshoe.diagnostics import ess_and_rhat

from . import datasets

WIDE = ["ovarian", "colon", "prostate", "leukemia", "corn"]
TALL = {
    "gaussian-10k": ("gaussian", 10_000),
    "gaussian-100k": ("gaussian", 100_000),
    "gaussian-1m": ("gaussian", 1_000_000),
    "bernoulli-100k": ("bernoulli", 100_000),
}


def run(name, arguments, seed):
    matplotlib.use("Agg")
    report = [f"{name}, seed {seed}"]

    def timed(label, work):
        started = time.perf_counter()
        result = work()
        report.append(f"{label} {time.perf_counter() - started:.2f} s")
        return result

    if name in TALL:
        family, data = TALL[name][0], datasets.simulated(*TALL[name], 100)
    else:
        family = "gaussian" if name == "corn" else "bernoulli"
        data = datasets.load(name, arguments.data)
    model = timed("Model", lambda: bmb.Model("y ~ .", data, family, priors=bh.hs(p0=3)))
    idata = timed("fit", lambda: model.fit(random_seed=seed, progressbar=False))
    table = timed("summary", lambda: bh.summary(model, idata))
    (ess,), (r_hat,) = ess_and_rhat(idata.posterior["hs_tau"].values[..., None])
    report.append(
        f"worst ESS {table['ess_bulk'].min():.0f}, R-hat {table['r_hat'].max():.3f} "
        f"({(table['r_hat'] > 1.01).sum()} above 1.01), tau's ESS {ess:.0f}, R-hat {r_hat:.3f}"
    )
    if name in TALL or arguments.select:
        options = {
            "nloo": 1000 if name in TALL else None,
            "random_seed": seed,
            "progressbar": False,
        }
        result = timed("cv_varsel", lambda: selection.cv_varsel(model, idata, **options))
        report.append(f"by {result.cv_method}")
    report.append(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    if arguments.calls:
        timed("print", model.__str__)
        timed("predict", lambda: model.predict(idata, data=data))
        timed("compute_log_likelihood", lambda: model.compute_log_likelihood(idata))
        for plot in (bh.plot_coefficients, bh.plot_m_eff, bh.plot_shrinkage):
            timed(plot.__name__, lambda plot=plot: plot(model, idata).figure.canvas.draw())
    print("; ".join(report), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with ovarian.csv.gz and the others")
    parser.add_argument("--only", nargs="+", choices=[*WIDE, *TALL], metavar="CASE")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--select", action="store_true", help="run cv_varsel on wide data too")
    parser.add_argument("--calls", action="store_true", help="time predictions and plots too")
    arguments = parser.parse_args()
    for name in arguments.only or [*(WIDE if arguments.data else []), *TALL]:
        for seed in arguments.seeds:
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=run, args=(name, arguments, seed))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
