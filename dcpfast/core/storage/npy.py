"""Maps the arrays of .npy and .npz files from disk, so that a run holds only what it touches."""

import struct
import zipfile
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from dcpfast.core import memory

_LEAST_BYTES = 2**20
_MOST_OF_MEMORY = 0.25  # a larger file is mapped without being asked for
_NAME_AND_EXTRA = struct.Struct("<26xHH")  # their lengths end a member's local header
_CHUNK = 2**22


def is_worth_mapping(n_bytes: int, is_asked: bool) -> bool:
    return n_bytes >= _LEAST_BYTES and (is_asked or n_bytes > _MOST_OF_MEMORY * memory.available())


def mapped_array(file: IO[bytes]) -> np.ndarray | None:
    """Map the array that begins at the file's position. Return None unless it holds numbers."""
    readers = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
    if (read_header := readers.get(npy.read_magic(file))) is None:
        return None
    shape, is_fortran, dtype = read_header(file)
    if dtype.kind not in "biuf" or 0 in shape:
        return None
    return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, "F" if is_fortran else "C"))


def mapped_member(path: Path, archive: zipfile.ZipFile, name: str) -> np.ndarray | None:
    """A compressed member is unpacked into a temporary file, which lasts as long as the array."""
    member = archive.getinfo(name)
    with archive.open(member) as packed:
        if member.compress_type != zipfile.ZIP_STORED:
            with TemporaryFile() as copy:
                copyfileobj(packed, copy, _CHUNK)
                copy.seek(0)
                return mapped_array(copy)
        while packed.read(_CHUNK):  # at its end, zipfile checks the checksum
            pass
    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(_NAME_AND_EXTRA.unpack(file.read(_NAME_AND_EXTRA.size))), 1)
        array = mapped_array(file)
    if array is not None and array.nbytes > member.file_size:
        raise ValueError(f"{name} is shorter than its shape says")
    return array
