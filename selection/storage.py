"""Results and submodels as single netCDF files that hold data and never code."""

import io
import json
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bambi_horseshoe.arrays import Array
from bambi_horseshoe.limits import require_memory
from bambi_horseshoe.messages import listed, warn

from .encoding import CLASSES, Decoder, Encoder

FORMAT = "bambi-horseshoe selection"
# Raise this whenever a stored class gains, loses or redefines a field.
FORMAT_VERSION = 2
STRUCTURE = "structure"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def storable[C: type](cls: C) -> C:
    """Let files hold a dataclass or a named tuple."""
    CLASSES[cls.__name__] = cls
    return cls


def save(value: Any, path: str | os.PathLike[str]) -> None:
    """Replace the file in one step, so that it is never half written."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder. Give a file name, such as result.nc.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(target.parent)!r} does not exist. Make it first.")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        # The rows must never be open to more people than the file that they replace.
        replaces = target.exists()
        with open(partial, "x+b", opener=_private if replaces else None) as file:
            if replaces:
                _copy_access(target, partial)
            _write(value, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        partial.unlink(missing_ok=True)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _copy_access(old: Path, new: Path) -> None:
    """The owner, the group, the mode and any access list, as far as this user may set them."""
    before = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(OSError):  # some file systems have no modes
        shutil.copystat(old, new)
        if new.stat().st_gid != before.st_gid:
            new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)


def load(
    path: str | os.PathLike[str], *, functions: Mapping[str, Callable[..., Any]] | None = None
) -> Any:
    """Read a selection result or a submodel that its `save` wrote.

    Loading runs no code from the file, and needs neither the model nor its draws.

    Parameters
    ----------
    path : str or path-like
        The file.
    functions : dict, optional
        Your own functions that the formula calls, by their names there, such as `{"f": f}`. Only
        predicting for new data needs them. NumPy's elementwise functions and the formula's own,
        such as `bs` and `scale`, are known.

    Returns
    -------
    Result or Submodel
        Whichever was saved.
    """
    functions = dict(functions or {})
    if wrong := [name for name, function in functions.items() if not callable(function)]:
        raise TypeError(f"functions must hold functions by name, but {listed(wrong)} is not one.")
    version, arrays = _read(Path(path).expanduser())
    decoder = Decoder(arrays, functions)
    try:
        structure = json.loads(arrays[STRUCTURE].tobytes())
        value = decoder.decode(_from_version_1(structure) if version == 1 else structure)
        if not hasattr(value, "save"):
            raise TypeError("it holds neither a result nor a submodel")
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise _damaged(path, error) from error
    if unused := [name for name in functions if name not in decoder.used]:
        needed = listed(sorted(decoder.used)) or "none"
        warn(f"The saved formula has no use for {listed(unused)}. Of yours, it calls {needed}.")
    return value


def _from_version_1(structure: dict[str, Any]) -> dict[str, Any]:
    """A result's folds have moved into its evidence. Fields that are new have defaults."""
    kind, fields = structure["object"]
    if kind == "Result":
        fields["evidence"]["object"][1]["fold"] = fields.pop("fold")
    return structure


def _write(value: Any, file: BinaryIO) -> None:
    # xarray's own reader and writer import Dask where it is installed, which takes seconds.
    import h5netcdf

    encoder, kind = Encoder(), type(value).__name__
    text = json.dumps(encoder.encode(value, kind.lower()), separators=(",", ":"))
    arrays = {STRUCTURE: np.frombuffer(text.encode(), np.uint8)} | encoder.arrays
    # HDF5 works in memory, because it does not recover from a write that fails.
    with h5netcdf.File(image := io.BytesIO(), "w") as netcdf:
        netcdf.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, content=kind)
        for name, values in arrays.items():
            sizes = {f"axis{i}_{size}": size for i, size in enumerate(values.shape)}
            netcdf.dimensions.update({d: n for d, n in sizes.items() if d not in netcdf.dimensions})
            # The checksum is kept for each chunk.
            chunk = (min(len(values), max(1, 2**20 // values[0].size)), *values.shape[1:])
            netcdf.create_variable(name, tuple(sizes), data=values, chunks=chunk, fletcher32=True)
    file.write(image.getbuffer())


def _read(path: Path) -> tuple[int, dict[str, Array]]:
    import h5py

    with path.open("rb") as file:
        if not HDF5_SIGNATURE.startswith(file.read(len(HDF5_SIGNATURE))):
            raise _foreign(path)
    try:
        with h5py.File(path, "r", locking=False) as file:
            version = _version(path, file.attrs)
            variables = {name: file[name] for name in file if not name.startswith("axis")}
            size = sum(variable.nbytes for variable in variables.values())
            require_memory(size, f"loading {str(path)!r}", "Load it on a larger machine.")
            return version, {name: variable[...] for name, variable in variables.items()}
    except (AttributeError, LookupError, OSError, RuntimeError, TypeError) as error:
        raise _damaged(path, error) from error


def _version(path: Path, attrs: Mapping[str, Any]) -> int:
    if not np.array_equal(np.asarray(attrs.get("format", "")).astype(str).ravel(), [FORMAT]):
        raise _foreign(path)
    version = np.squeeze(attrs.get("format_version", 0))[()]
    if not isinstance(version, int | np.integer) or version < 1:
        raise _damaged(path, ValueError("it has no format version"))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{str(path)!r} was saved by a newer bambi-horseshoe, in format version {version}; "
            f"this one reads version {FORMAT_VERSION}. Upgrade the package."
        )
    return int(version)


def _foreign(path: Path) -> ValueError:
    return ValueError(
        f"{str(path)!r} is not a file that a result's or a submodel's save() wrote. To read a "
        "fit that idata.to_netcdf() wrote, use xarray.load_datatree."
    )


def _damaged(path: Any, error: Exception) -> ValueError:
    return ValueError(
        f"{str(path)!r} is cut off or damaged ({type(error).__name__}: {str(error)[:150]}). "
        "Copy it again, or save it anew."
    )
