"""rstanarm and projpred, on the same data and prior as one of our models."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from bambi_horseshoe.threads import available_cores

SCRIPT = Path(__file__).with_name("rstanarm_projpred.R")
FITS = {"gaussian", "bernoulli", "poisson", "negativebinomial", "gamma"}
SELECTS = {"gaussian", "bernoulli", "poisson"}


def run(model, select=None):
    """The rival's name, seconds and, for a fit, worst bulk ESS and R-hat. None if R lacks it."""
    if model.family.name not in (FITS if select is None else SELECTS):
        return None
    (prior,) = model.horseshoes.values()
    with tempfile.TemporaryDirectory() as name:
        data, job, result = (Path(name) / file for file in ("data.csv", "job.json", "result.json"))
        model.data.to_csv(data, index=False)
        settings = {
            "data": str(data),
            "cores": available_cores(),
            "family": model.family.name,
            "formula": model.formula.main.replace(".", " + ".join(model.dot)),
            "seed": 1,
            "global_scale": prior.tau0,
            "slab_scale": prior.shrinkage.slab_scale,
        }
        if select is not None:
            method = "L1" if select.get("method") == "l1" else "forward"
            cv_method = "kfold" if select.get("cv_method") == "kfold" else "LOO"
            settings["select"] = select | {"method": method, "cv_method": cv_method}
        job.write_text(json.dumps(settings))
        done = subprocess.run(
            ["Rscript", SCRIPT, job, result],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # its chains already fill the cores
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"R failed. Are rstanarm and projpred installed?\n{done.stderr}")
        return json.loads(result.read_text())
