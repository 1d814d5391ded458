import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.calibration import MODELS, SHAPES, calibrate

REPEATS = 40


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("model", MODELS)
def test_ranks_are_uniform(model, shape):
    p_value, worst = calibrate(MODELS[model], SHAPES[shape], REPEATS)
    assert p_value > 0.01 / (len(MODELS) * len(SHAPES)), worst


def test_a_broken_update_is_caught():
    options = ["--broken", "--models", "gaussian", "--shapes", "tall", "--repeats", "400"]
    command = [sys.executable, "-m", "benchmarks.calibration", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "Not calibrated." in done.stderr
