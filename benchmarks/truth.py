"""Set validated scores and projected intervals beside the truth, over many simulations.

Run: python -m benchmarks.truth
"""

import argparse
import logging
import sys
import warnings

import joblib
import numpy as np
import pandas as pd

import selection

from .rivals import r
from .simulations import SETTINGS

FOLDS = 5
LEAST_ALLOWED, AUC_ALLOWED, COVERAGE_ALLOWED = 0.5, 0.02, 0.05
BETWEEN_GROUPS = ["Intercept", "treated", "1|g_sigma"]
# projpred needs a minute for one curve even with one cluster, so both sides draw only a few of
# those. The values are the largest sizes.
PROJPRED_CURVES = 12
BESIDE_PROJPRED = {"gaussian-dense-100": 12, "multilevel-dense-150": 1}
ONE_CLUSTER = {"nclusters": 1, "nclusters_pred": 1}


def curve(setting, fit, truths, validation, **options):
    """The validated statistics at each size less a large test set's, on the same scale.

    `truths` has a fit and its test rows for each way of validating that may run.
    """
    options = {"nterms_max": setting.sizes, "progressbar": False, "random_seed": 1} | options
    shown = selection.cv_varsel(*fit.reference, **validation, **options)
    fit, test = truths[shown.cv_method]
    true = selection.varsel(*fit.reference, test_data=fit.test_data(test), **options)
    stats = ["elpd", "auc"] if setting.family == "bernoulli" else ["elpd"]
    shown, true = shown.summary(stats), true.summary(stats)
    gaps = {
        "gap": shown.elpd_diff - true.elpd_diff * setting.rows / len(test),
        "se": shown.elpd_diff_se,
    }
    return pd.DataFrame(gaps | ({"auc": shown.auc - true.auc} if "auc" in stats else {}))


def covered(setting, intervals):
    """Whether each parameter's 90% interval holds the truth."""
    return pd.Series({n: intervals(n)[0] <= v <= intervals(n)[1] for n, v in setting.truth.items()})


def coverage(setting, fit):
    table = selection.project(*fit.reference, terms=setting.terms).summary()
    return pd.DataFrame(
        {
            "reference": covered(setting, lambda name: np.quantile(fit.draws(name), [0.05, 0.95])),
            "submodel": covered(setting, lambda name: (table.q5[name], table.q95[name])),
        }
    )


def prepare(name, repeat):
    logging.getLogger("bambi").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    setting, rng = SETTINGS[name], np.random.default_rng([repeat, *name.encode()])
    data, known, new = setting.simulate(rng)
    return setting, rng, data, known, new, setting.fit(data, repeat)


def simulation(name, repeat):
    setting, rng, data, known, new, fit = prepare(name, repeat)
    # The truth for K-fold is that of a fit to as many rows, or groups, as a fold has.
    units = data.g if setting.whole_groups else data.index.to_series()
    kept = rng.choice(units.unique(), round(units.nunique() * (1 - 1 / FOLDS)), replace=False)
    smaller = setting.fit(data[units.isin(kept)], repeat)
    kfold = {"groups": "g"} if setting.whole_groups else {"cv_method": "kfold"}
    truths = {"loo": (fit, known), "kfold": (smaller, known)}
    of_folds = {"kfold": (smaller, new)} if setting.whole_groups else truths
    # LOO is the default, with its refits. It turns to K-fold if too many weights fail.
    curves = {
        "LOO": curve(setting, fit, truths, {}),
        "K-fold": curve(setting, fit, of_folds, kfold),
    }
    return curves, coverage(setting, fit)


def beside_projpred(name, repeat):
    setting, _, data, known, _, fit = prepare(name, repeat)
    setting = setting._replace(sizes=BESIDE_PROJPRED[name] if repeat < PROJPRED_CURVES else 0)
    theirs = r.against_truth(*fit.reference, known, setting.sizes, setting.terms)
    shares = coverage(setting, fit).assign(projpred=covered(setting, theirs["intervals"].get))
    if not setting.sizes:
        return {}, shares
    gaps = np.array(theirs["shown"]) - np.array(theirs["true"]) * len(data) / len(known)
    ours = curve(setting, fit, {"loo": (fit, known)}, {"cv_method": "loo"}, **ONE_CLUSTER)
    return {"LOO": ours, "projpred's LOO": pd.DataFrame({"gap": gaps, "se": theirs["se"]})}, shares


def curve_row(name, scheme, tables):
    """The size whose mean gap is largest against what is allowed, and whether all are within it."""
    by_size = pd.concat(tables).groupby(level=0)
    mean, error = by_size.mean(), by_size.sem()
    allowed = mean.se.clip(lower=LEAST_ALLOWED)
    size = (mean.gap.abs() / allowed).idxmax()
    cells = [f"{mean.gap[size]:+.1f} ± {error.gap[size]:.1f}", size, f"{allowed[size]:.1f}", ""]
    met = abs(mean.gap[size]) <= allowed[size]
    if "auc" in mean:
        size = mean.auc.abs().idxmax()
        cells[3] = f"{mean.auc[size]:+.3f} ± {error.auc[size]:.3f}"
        met &= abs(mean.auc[size]) <= AUC_ALLOWED
    return [name, len(tables), scheme, *cells], met


def coverage_rows(name, tables):
    shares = pd.concat(tables)
    for label, part in shares.groupby(shares.index.isin(BETWEEN_GROUPS)):
        mean = part.mean()
        cells = [
            f"{mean[side]:.1%}" if side in mean else ""
            for side in ("reference", "submodel", "projpred")
        ]
        met = abs(mean.submodel - mean.reference) <= COVERAGE_ALLOWED
        yield [name, len(tables), "between groups" if label else "slopes", *cells], met


def print_table(heading, rows):
    print(f"| {' | '.join(heading)} | Met |\n{'|---' * (len(heading) + 1)}|")
    for cells, met in rows:
        print(f"| {' | '.join(map(str, cells))} | {'yes' if met else 'NO'} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SETTINGS, metavar="SETTING")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--projpred", action="store_true", help="its two settings, on both sides")
    parser.add_argument("--sizes", action="store_true", help="also print the means at each size")
    arguments = parser.parse_args()
    work, names = (
        (beside_projpred, BESIDE_PROJPRED) if arguments.projpred else (simulation, SETTINGS)
    )
    curves, coverages = [], []
    for name in arguments.only or names:
        calls = (joblib.delayed(work)(name, repeat) for repeat in range(arguments.repeats))
        found, shares = zip(*joblib.Parallel(arguments.jobs)(calls), strict=True)
        for scheme in found[0]:
            tables = [each[scheme] for each in found if each]
            curves.append(curve_row(name, scheme, tables))
            print(*curves[-1][0], file=sys.stderr, flush=True)
            if arguments.sizes:
                print(
                    name,
                    scheme,
                    pd.concat(tables).groupby(level=0).mean().round(3).T.to_string(),
                    "",
                    sep="\n",
                )
        coverages += coverage_rows(name, shares)
    print_table(
        [
            "Setting",
            "Simulations",
            "Validation",
            "Worst mean gap in elpd_diff",
            "At size",
            "Allowed",
            "Worst mean gap in AUC",
        ],
        curves,
    )
    print_table(
        ["Setting", "Simulations", "Parameters", "Reference", "Submodel", "projpred"], coverages
    )
    ours = [met for cells, met in curves + coverages if "projpred" not in cells[2]]
    sys.exit(not all(ours))


if __name__ == "__main__":
    main()
