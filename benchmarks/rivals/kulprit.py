"""kulprit's search on one of our fits. It searches once, as `varsel` does."""

import time
from importlib.metadata import version

from bambi_horseshoe import for_kulprit


def run(model, idata, method):
    import kulprit

    pair = for_kulprit(model, idata)
    started = time.perf_counter()
    kulprit.ProjectionPredictive(*pair, rng=1).project(method=method, early_stop=3)
    return {"rival": f"kulprit {version('kulprit')}", "seconds": time.perf_counter() - started}
