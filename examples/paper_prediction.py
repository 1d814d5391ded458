"""Held-out accuracy on five wide data sets, over a range of p0, beside the lasso.

After Piironen and Vehtari (2017). Usage: python paper_prediction.py FOLDER, which holds
ovarian.csv.gz and the others. Each split holds out a fifth of the rows. Results go to output/.
"""

import argparse
import math
import time
import warnings
from pathlib import Path

import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import LassoLarsCV, LogisticRegressionCV
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import selection
from bambi_horseshoe import hs, m_eff, tau0

SETS = ["ovarian", "colon", "prostate", "leukemia", "corn"]
TAILS = {"half-normal": math.inf, "half-Cauchy": 1}
P0 = [3, 30, 200]
# A predictive density needs far fewer effective draws than every one of thousands of coefficients.
SHORT = {"chains": 1, "draws": 300, "target_ess": 50, "compute_convergence_checks": False}


def lasso(train, test, family):
    """Its size and mean log predictive density, with the penalty from 10-fold cross-validation."""
    scaler = StandardScaler().fit(train.drop(columns="y"))
    x, new = (scaler.transform(part.drop(columns="y")) for part in (train, test))
    if family == "gaussian":
        fit = LassoLarsCV(cv=10).fit(x, train.y)
        size = np.count_nonzero(fit.coef_)
        sigma = np.sqrt(fit.mse_path_.mean(axis=1).min())  # the training error can be near zero
        return size, stats.norm.logpdf(test.y, fit.predict(new), sigma).mean()
    options = {"l1_ratios": [1], "solver": "liblinear", "intercept_scaling": 100, "random_state": 1}
    options |= {"Cs": np.logspace(-2, 2, 20), "tol": 1e-6}
    fit = LogisticRegressionCV(cv=10, scoring="neg_log_loss", **options)
    eta = fit.fit(x, train.y).decision_function(new)
    return np.count_nonzero(fit.coef_), special.log_expit((2 * test.y - 1) * eta).mean()


def horseshoe(train, test, family, prior, seed):
    model = bmb.Model("y ~ .", train, family, priors=prior)
    idata = model.fit(random_seed=seed, progressbar=False, **SHORT)
    logs = model.compute_log_likelihood(idata, test, inplace=False).log_likelihood["y"].values[0]
    mlpd = (special.logsumexp(logs, axis=0) - np.log(len(logs))).mean()
    return (model, idata), (float(m_eff(model, idata).mean()), mlpd)


def projected(fit, test, seed):
    result = selection.cv_varsel(
        *fit, cv_method="kfold", nterms_max=19, random_seed=seed, progressbar=False
    )
    try:
        size = result.suggest_size()
    except ValueError:  # no size reaches the reference
        size = len(result.ranking)
    return size, result.project(size).log_predictive_density(test).mean()


def one_split(data, seed):
    """Yield the method, its p0, its size or m_eff, and its mean log predictive density."""
    family = "bernoulli" if data.y.nunique() == 2 else "gaussian"
    classes = data.y if family == "bernoulli" else None
    train, test = train_test_split(data, test_size=0.2, stratify=classes, random_state=seed)
    yield "lasso", 0, *lasso(train, test, family)
    D, sigma = data.shape[1] - 1, 1 if classes is None else 1 / classes.std(ddof=0)
    highest = round(D / (1 + tau0(D / 2, D, len(train), sigma)))  # where tau0 = 1
    for tail, df in TAILS.items():
        for p0 in [*P0, highest]:
            fit, scores = horseshoe(train, test, family, hs(p0=p0, global_df=df), seed)
            yield tail, p0, *scores
            if (tail, p0) == ("half-Cauchy", 3):
                yield "projected", p0, *projected(fit, test, seed)


def report(results, output):
    results.to_csv(output / "paper_prediction.csv", index=False)
    keys = ["set", "method", "p0"]
    table = results.groupby(keys, sort=False)[["size", "mlpd", "cpu_seconds"]].mean()
    table["mlpd_se"] = results.groupby(keys)["mlpd"].sem()
    print(f"Means over {results.split.nunique()} splits:\n{table.round(3).to_string()}", flush=True)
    names = results.set.unique()
    figure, axes = plt.subplots(
        3, len(names), figsize=(2.6 * len(names), 7), squeeze=False, layout="constrained"
    )
    labels = {"size": "m_eff, or terms", "mlpd": "Held-out MLPD", "cpu_seconds": "CPU seconds"}
    for name, panels in zip(names, axes.T, strict=True):
        for (column, label), ax in zip(labels.items(), panels, strict=True):
            values = table[column].sort_index()[name]
            for tail in TAILS:
                ax.plot(values[tail], "o-", label=tail)
            for method, colour in ("lasso", "0.3"), ("projected", "C2"):
                ax.axhline(values[method].item(), color=colour, linestyle="--", label=method)
            ax.set(xscale="log", yscale="linear" if column == "mlpd" else "log")
            ax.set_ylabel(label if name == names[0] else "")
        panels[0].set_title(name)
        panels[-1].set_xlabel("p0")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(output / "paper_prediction.png", dpi=75)
    plt.close(figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument(
        "--minutes", type=float, default=60, help="start no split that would overrun"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the short chains, and the lasso's smallest penalties
    sets = {name: pd.read_csv(arguments.folder / f"{name}.csv.gz") for name in arguments.sets}
    (output := Path("output")).mkdir(exist_ok=True)
    rows, started, split = [], time.monotonic(), 0
    while split == 0 or (time.monotonic() - started) * (1 + 1 / split) < 60 * arguments.minutes:
        for name, data in sets.items():
            clock = time.process_time()
            for found in one_split(data, split):
                rows.append((split, name, *found, time.process_time() - clock))
                clock = time.process_time()
        columns = ["split", "set", "method", "p0", "size", "mlpd", "cpu_seconds"]
        report(pd.DataFrame(rows, columns=columns), output)
        split += 1


if __name__ == "__main__":
    main()
