"""How the prior on tau shapes the posterior on the Ovarian data, with p0 = 3.

After Piironen and Vehtari (2017). Usage: python paper_ovarian.py FOLDER, which holds
ovarian.csv.gz. The plot goes to output/.
"""

import argparse
import math
from pathlib import Path

import arviz as az
import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bambi_horseshoe import hs, m_eff, plot_m_eff, summary

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
data = pd.read_csv(parser.parse_args().folder / "ovarian.csv.gz")

priors = {
    "half-normal(τ0)": hs(p0=3, global_df=math.inf),
    "half-Cauchy(τ0)": hs(p0=3),
    "half-Cauchy(1)": hs(global_scale=1, autoscale=True),
}

rows = {}
figure, axes = plt.subplots(3, 3, figsize=(12, 8), sharex="col", layout="constrained")
for (name, prior), panels in zip(priors.items(), axes, strict=True):
    model = bmb.Model("y ~ .", data, "bernoulli", priors=prior)
    # Under the last prior, tau wanders between sparse and dense fits, so these chains are short.
    idata = model.fit(draws=190, target_ess=250, random_seed=1, compute_convergence_checks=False)
    sizes = summary(model, idata)["mean"].drop("Intercept").abs() * data.drop(columns="y").std()
    plot_m_eff(model, idata, panels[:2])
    panels[1].set_title(name)
    panels[2].vlines(np.arange(len(sizes)), 0, sizes)
    panels[2].set(xlabel="Gene", ylabel="|mean| of one sd's effect")
    rows[name] = {
        "prior m_eff": float(m_eff(model, random_seed=1).median()),
        "posterior m_eff": float(m_eff(model, idata).median()),
        "posterior tau": float(idata.posterior["hs_tau"].median()),
        "ESS of tau": float(az.ess(idata.posterior["hs_tau"].values)),
        "largest |mean|": sizes.max(),
    }

print("Medians:", pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format), sep="\n")
Path("output").mkdir(exist_ok=True)
figure.savefig("output/paper_ovarian.png", dpi=75)
