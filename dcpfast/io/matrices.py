"""Loads the named arrays of NumPy, MATLAB and Matrix Market files. Nothing is ever unpickled."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from dcpfast.arrays import checked_coo, checked_in_place
from dcpfast.io.files import extra, parsing, require_room, suffix_of, unpacked
from dcpfast.io.npy import is_worth_mapping, mapped_array, mapped_member
from dcpfast.mapped import is_mapped

SUFFIXES = (".npz", ".npy", ".mat", ".mtx")
PICKLED = object()  # stands for an array that cannot be read without running code
_PARTS = ("data", "indices", "indptr", "shape")


def load_arrays(path: Path, mapped: bool = False) -> dict[str, Any]:
    """A file that holds one matrix gives it the name "". `mapped` leaves NumPy's on disk."""
    suffix = suffix_of(path)
    with unpacked(path) as plain:
        if suffix in (".mat", ".mtx"):
            return (_mat if suffix == ".mat" else _mtx)(plain, path)
        return (_npy if suffix == ".npy" else _npz)(plain, path, mapped)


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
        if {"format", "data", "shape"} <= arrays.keys():
            if on_disk and arrays["format"].astype(str) == "csr":
                return {"": _from_parts(arrays, "", "the matrix")}
            require_room(path, sum(sizes.values()))
            file.seek(0)
            return {"": checked_coo(sp.load_npz(file), "the matrix")}
    try:
        for name in {m[1] for key in arrays if (m := re.fullmatch(r"(.+[._])ind(ptr|ices)", key))}:
            if f"{name}indptr" in arrays or f"{name}shape" in arrays:
                arrays[name[:-1]] = _from_parts(arrays, name, name[:-1])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return arrays


def _from_parts(arrays: dict[str, Any], prefix: str, name: str) -> sp.sparray:
    keys = [prefix + part for part in _PARTS]
    for key in (key for key in keys if arrays.get(key, PICKLED) is PICKLED):
        raise ValueError(f"the array {key} is missing")
    data, indices, indptr, shape = map(arrays.pop, keys)
    if shape.shape != (2,) or any(a.dtype.kind not in "iu" for a in (indices, indptr, shape)):
        raise ValueError(f"{', '.join(keys[1:])} must be whole numbers, two of them in the last")
    try:
        data = data.astype(np.float32) if data.dtype == np.float16 else data
        matrix = sp.csr_array((data, indices, indptr), shape=tuple(shape.tolist()))
    except ValueError as error:
        raise ValueError(f"{prefix}* is not a CSR matrix: {error}") from None
    return (checked_in_place if is_mapped(matrix.indices) else checked_coo)(matrix, name)


def _mtx(plain: Path, path: Path) -> dict[str, Any]:
    with parsing(path, "a Matrix Market file"):
        require_room(path, 32 * scipy.io.mminfo(plain)[2] + 2 * plain.stat().st_size)
        # Without a last line break, scipy's parser can read past the end, and crash.
        return {"": scipy.io.mmread(io.BytesIO(plain.read_bytes() + b"\n"))}


def _mat(plain: Path, path: Path) -> dict[str, Any]:
    with parsing(path, "a MATLAB file"):
        if scipy.io.matlab.matfile_version(plain)[0] == 2:
            return _mat_in_hdf5(plain, path)
        dense = (shape for _, shape, kind in scipy.io.whosmat(plain) if kind != "sparse")
        require_room(path, 8 * sum(np.prod(shape, dtype=float) for shape in dense))
        return dict(_variables(scipy.io.loadmat(plain, simplify_cells=True)))


def _variables(struct: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _variables(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            if all(isinstance(cell, str) for cell in value.flat):
                yield name, np.char.strip(value.astype(str))
        elif isinstance(value, np.ndarray) or sp.issparse(value):
            yield name, value


def _mat_in_hdf5(plain: Path, path: Path) -> dict[str, Any]:
    """Version 7.3. Its arrays are in column order, so h5py shows them transposed."""
    h5py, arrays = extra("h5py", "h5ad", path), {}
    with h5py.File(plain) as file:
        require_room(path, hdf5_bytes(file))
        for name, item in file.items():
            if "MATLAB_sparse" in item.attrs:
                shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
                parts = [item.get(part, np.empty(0, int))[()] for part in ("data", "ir", "jc")]
                arrays[name] = checked_coo(sp.csc_array(tuple(parts), shape=shape), name)
            elif isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf":
                arrays[name] = item[()].T
    return arrays


def hdf5_bytes(file: Any) -> int:
    sizes: list[int] = []
    file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)
