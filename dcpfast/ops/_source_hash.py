"""A fingerprint of the C++ sources. CMake runs this file alone, so it imports no other."""

import hashlib
from pathlib import Path


def source_hash(csrc: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(csrc.glob("*/[!.]*")):
        if path.suffix in {".h", ".cpp", ".cuh", ".cu"}:
            digest.update(path.relative_to(csrc).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]
