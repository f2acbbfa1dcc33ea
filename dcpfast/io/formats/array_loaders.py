"""Loads the named arrays of NumPy, MATLAB and Matrix Market files. Nothing is ever unpickled."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import scipy.sparse as sp

from dcpfast.core.arrays import check_sides, checked_sparse
from dcpfast.core.storage.npy import is_worth_mapping, mapped_array, mapped_member
from dcpfast.io.files import errors_in, extra, parsing, require_room, suffix_of, unpacked
from dcpfast.preprocessing.columns.base import listed

SUFFIXES = (".npz", ".npy", ".mat", ".mtx")
PICKLED = object()  # stands for an array that cannot be read without running code
_PARTS = ("data", "indices", "indptr", "shape")


def load_arrays(path: Path, mapped: bool = False) -> dict[str, Any]:
    """A file that holds one matrix gives it the name "". `mapped` leaves NumPy's on disk."""
    suffix = suffix_of(path)
    with unpacked(path) as plain:
        if suffix in (".mat", ".mtx"):
            arrays = (_mat if suffix == ".mat" else _mtx)(plain, path)
        else:
            arrays = (_npy if suffix == ".npy" else _npz)(plain, path, mapped)
    for name, matrix in [item for item in arrays.items() if sp.issparse(item[1])]:
        arrays[name] = checked_sparse(matrix, f"{path}: {name or 'the matrix'}")
    return arrays


def _npy(plain: Path, path: Path, mapped: bool) -> dict[str, Any]:
    size = plain.stat().st_size
    with parsing(path, "an .npy array of numbers or text"), plain.open("rb") as file:
        if is_worth_mapping(size, mapped) and (array := mapped_array(file)) is not None:
            return {"": array}
        require_room(path, size)
        file.seek(0)
        return {"": np.lib.format.read_array(file, allow_pickle=False)}


def _npz(plain: Path, path: Path, mapped: bool) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    with (
        parsing(path, "an .npz archive"),
        plain.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        assert archive.zip is not None
        sizes = {member.filename: member.file_size for member in archive.zip.infolist()}
        mapped = is_worth_mapping(sum(sizes.values()), mapped)
        on_disk = {
            name.removesuffix(".npy"): array
            for name, size in sizes.items()
            if mapped and name.endswith(".npy") and is_worth_mapping(size, True)
            if (array := mapped_member(plain, archive.zip, name)) is not None
        }
        require_room(path, sum(sizes.values()) - sum(a.nbytes for a in on_disk.values()))
        for key in archive.files:
            try:
                arrays[key] = on_disk[key] if key in on_disk else np.asarray(archive[key])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                arrays[key] = PICKLED
        is_scipys = {"format", "data", "shape"} <= arrays.keys()  # as `save_npz` writes it
        if is_scipys and arrays["format"].astype(str) != "csr":
            require_room(path, sum(sizes.values()))
            file.seek(0)
            return {"": sp.load_npz(file)}
    with errors_in(path):
        if is_scipys:
            return {"": _from_parts(arrays, "")}
        for name in {m[1] for key in arrays if (m := re.fullmatch(r"(.+[._])ind(ptr|ices)", key))}:
            if f"{name}indptr" in arrays or f"{name}shape" in arrays:
                arrays[name[:-1]] = _from_parts(arrays, name)
    return arrays


def _from_parts(arrays: dict[str, Any], prefix: str) -> sp.sparray:
    """Take the four arrays of a CSR matrix out of `arrays`."""
    keys = [prefix + part for part in _PARTS]
    for key in (key for key in keys if arrays.get(key, PICKLED) is PICKLED):
        raise ValueError(f"the array {key} is missing")
    data, indices, indptr, shape = map(arrays.pop, keys)
    if shape.shape != (2,) or any(a.dtype.kind not in "iu" for a in (indices, indptr, shape)):
        raise ValueError(f"{', '.join(keys[1:])} must be whole numbers, two of them in the last")
    check_sides(shape := tuple(shape.tolist()), prefix[:-1] or "the matrix")
    try:
        data = data.astype(np.float32) if data.dtype == np.float16 else data
        return sp.csr_array((data, indices, indptr), shape=shape)
    except ValueError as error:
        raise ValueError(f"{prefix}* is not a CSR matrix: {error}") from None


def _mtx(plain: Path, path: Path) -> dict[str, Any]:
    with parsing(path, "a Matrix Market file"):
        require_room(path, 32 * scipy.io.mminfo(plain)[2] + 2 * plain.stat().st_size)
        # Without a last line break, scipy's parser can read past the end, and crash.
        return {"": scipy.io.mmread(io.BytesIO(plain.read_bytes() + b"\n"))}


def _mat(plain: Path, path: Path) -> dict[str, Any]:
    """A struct's field goes by its own name, or as `train.x` if others have that name too."""
    with parsing(path, "a MATLAB file"):
        if scipy.io.matlab.matfile_version(plain)[0] == 2:
            with extra("h5py", "h5ad", path).File(plain) as file:
                require_room(path, hdf5_bytes(file))
                content = _from_hdf5(file)
        else:
            with suppress(TypeError):  # whosmat fails at an object, which has no shape
                dense = (shape for _, shape, kind in scipy.io.whosmat(plain) if kind != "sparse")
                require_room(path, 8 * sum(np.prod(shape, dtype=float) for shape in dense))
            content = scipy.io.loadmat(plain, squeeze_me=True)
        arrays = dict(_variables(content, ""))
    if unread := [name for name, array in arrays.items() if array is None]:
        remedy = "Save strings and categories through cellstr, and tables through table2array"
        warnings.warn(f"{path}: skipped the objects {listed(unread)}. {remedy}.", stacklevel=1)
    fields = {name: name.rpartition(".")[2] for name in arrays if name not in unread}
    counts = Counter(fields.values())
    return {field if counts[field] == 1 else name: arrays[name] for name, field in fields.items()}


def _variables(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the arrays, and None for an object. Single and empty values describe no nodes."""
    if type(value) is np.ndarray and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, dict):
        for field in (field for field in value if not field.startswith("__")):
            yield from _variables(value[field], f"{name}.{field}" if name else field)
    elif isinstance(value, scipy.io.matlab.MatlabOpaque) and name == "None":
        yield value.flat[0][0].decode(), None
    elif type(value) is not np.ndarray:
        yield from [] if np.isscalar(value) else [(name, value if sp.issparse(value) else None)]
    elif value.dtype != object:
        if value.size > 1:
            yield name, np.char.strip(value) if value.dtype.kind == "U" else value
    elif all(np.isscalar(cell) or 0 in getattr(cell, "shape", ()) for cell in value.flat):
        gap = "" if any(isinstance(cell, str) for cell in value.flat) else np.nan
        cells = np.array([cell if np.isscalar(cell) else gap for cell in value.flat])
        yield from _variables(cells.reshape(value.shape), name)
    elif all(np.ndim(cell) == 1 for cell in value.flat) and len({*map(len, value.flat)}) == 1:
        yield from _variables(np.squeeze([*value.flat]), name)  # a row in each cell
    else:
        for at, cell in enumerate(value.ravel("F"), start=1):
            yield from _variables(cell, f"{name}{{{at}}}" if value.size > 1 else name)


def _from_hdf5(item: Any) -> Any:
    """Give what `loadmat` gives for version 5. Arrays are in column order, and so transposed."""
    if "MATLAB_sparse" in item.attrs:
        parts = [item.get(part, np.empty(0, int))[()] for part in ("data", "ir", "jc")]
        return sp.csc_array(tuple(parts), (int(item.attrs["MATLAB_sparse"]), len(parts[2]) - 1))
    if "MATLAB_object_decode" in item.attrs:
        return None
    if not hasattr(item, "dtype"):
        return {name: _from_hdf5(item[name]) for name in item if not name.startswith("#")}
    array: Any = np.empty(0) if "MATLAB_empty" in item.attrs else item[()].T
    if array.dtype == object:  # a cell array, or a field of an array of structs
        return np.frompyfunc(lambda at: _from_hdf5(item.file[at]), 1, 1)(array).squeeze()
    if array.size and item.attrs.get("MATLAB_class") == b"char":
        array = np.array([row.tobytes().decode(f"utf-{8 * row.itemsize}") for row in array])
    array = array["real"] + 1j * array["imag"] if array.dtype.names else array
    return array.item() if array.size == 1 else array.squeeze()


def hdf5_bytes(file: Any) -> int:
    sizes: list[int] = []
    file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)
