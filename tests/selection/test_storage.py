import json
import pickle
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from selection.encoding import Decoder, Encoder
from selection.storage import load
from tests import helpers
from tests.made_up import MODELS, frame, made_up_fit, whole_submodel

DATA, NEW = frame(), frame(9, seed=5)


def submodel(formula, family="gaussian", **options):
    return whole_submodel(*made_up_fit(formula, DATA, family, shrunk=True, **options))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "small.nc"
    submodel("y ~ x + log(z)").save(path)
    return path


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copy(saved, tmp_path / "copy.nc")


@pytest.mark.parametrize(
    ("family", "formula"),
    [
        *MODELS.items(),
        ("gaussian", "weighted(y, w) ~ np.sqrt(z) + {(x + z) * w} + binary(g) + I(c == 'p')"),
        ("weibull", "censored(z, status) ~ bs(x, knots=knots) + hsgp(w, m=4, c=2, by=g)"),
    ],
)
def test_a_loaded_submodel_is_the_saved_one(family, formula, tmp_path):
    namespace = {"np": np, "knots": np.array([-0.5, 0.5])}
    small, new = (
        submodel(formula, family, extra_namespace=namespace),
        NEW.assign(h=[10, 20, 30] * 3),
    )
    small.save(tmp_path / "small.nc")
    loaded = load(tmp_path / "small.nc")
    assert repr(loaded) == repr(small)
    xr.testing.assert_identical(loaded.idata, small.idata)
    xr.testing.assert_identical(loaded.predict(new), small.predict(new))
    assert loaded.log_predictive_density(new).equals(small.log_predictive_density(new))
    assert [path.name for path in tmp_path.iterdir()] == ["small.nc"]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2, 9, 3, name="row"),
        pd.Index(["a", "é", "a"]),
        pd.Index([1, "a", 2.5]),
        pd.Index(np.arange(50)[::-1]),
        pd.date_range("2020-01-01", periods=50),
        pd.date_range("2020-01-01", periods=3, tz="UTC"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "visit"]),
    ],
)
def test_row_labels_survive(index):
    encoder = Encoder()
    text = json.dumps(encoder.encode(index, "index"))
    found = Decoder(encoder.arrays, {}).decode(json.loads(text))
    assert (list(found), found.names) == (list(index), index.names)


def test_a_users_function_must_be_given_again(tmp_path):
    def log(x):  # not the formula's own, whatever its name
        return x + 1

    small = submodel("y ~ x + log(z)", extra_namespace={"log": log})
    small.save(path := tmp_path / "small.nc")
    assert repr(load(path)) == repr(small)
    with pytest.raises(ValueError, match=r"functions=\{'log'"):
        load(path).predict(NEW)
    xr.testing.assert_identical(load(path, functions={"log": log}).predict(NEW), small.predict(NEW))
    with pytest.warns(UserWarning, match="no use for 'lgo'"):
        load(path, functions={"lgo": log})


@pytest.mark.parametrize(
    ("old", "new"),
    [("numpy.log", "numpy.load"), ("numpy.log", "os.getcwd"), ('"Submodel"', '"Popen"')],
)
def test_a_file_cannot_name_other_functions_or_classes(copy, old, new):
    dataset = xr.load_dataset(copy)
    text = dataset["structure"].values.tobytes().decode()
    assert old in text
    dataset["structure"] = "text", np.frombuffer(text.replace(old, new).encode(), np.uint8)
    dataset.drop_encoding().to_netcdf(copy)
    with pytest.raises(ValueError, match="damaged"):
        load(copy)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_cut_off_file(copy, share):
    content = copy.read_bytes()
    copy.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="cut off"):
        load(copy)


def test_a_changed_number_is_noticed(copy):
    content = bytearray(copy.read_bytes())
    content[content.index(DATA.y.values[:2].tobytes())] ^= 1
    copy.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        load(copy)


def test_foreign_files(tmp_path):
    DATA.to_csv(tmp_path / "table.csv")
    (tmp_path / "object.pkl").write_bytes(pickle.dumps(DATA))
    made_up_fit("y ~ x", DATA)[1].to_netcdf(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["values"] = np.arange(3)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"not a file that .* save\(\) wrote"):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.nc")


def test_a_newer_file(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(ValueError, match=r"newer.*version 3.*Upgrade"):
        load(copy)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(copy, monkeypatch, error):
    def fail(_):
        raise error

    before = copy.read_bytes()
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(type(error)):
        submodel("y ~ z").save(copy)
    assert copy.read_bytes() == before
    assert list(copy.parent.iterdir()) == [copy]


def test_a_missing_folder_is_named(saved, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(saved).save(tmp_path / "absent" / "small.nc")


def test_files_of_format_version_1_still_load():
    new = pd.DataFrame({"x": [0.5], "z": [1.5], "g": ["b"], "h": [20]})
    result, small = (load(helpers.DATA / f"version_1_{kind}.nc") for kind in ("result", "submodel"))
    expected = json.loads((helpers.DATA / "version_1_expected.json").read_text())
    assert result.ranking == expected["ranking"]
    np.testing.assert_allclose(result.summary()["elpd"], expected["elpd"])
    for submodel in (small, result.project(len(result.ranking))):
        assert float(submodel.predict(new).mean()) == pytest.approx(expected["prediction"])
