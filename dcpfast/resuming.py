"""The checkpoint in a run's folder: whose it is, and what to tell a user who stops the run."""

import shlex
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.checkpoints import checkpointing
from dcpfast.columns.base import Expression
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.inputs import Prepared
from dcpfast.mapped import row_blocks
from dcpfast.runs.results import CHECKPOINT
from dcpfast.team import ALONE, Team


def identity_of(method: str, model: Estimator, part: Prepared) -> dict[str, Any]:
    """All that a checkpoint's run must share with this one. The number of ranks is not in it."""
    settings = {k: v for k, v in model.get_params().items() if k not in ("verbose", "device")}
    x, links = (checksum_of(matrix, part.team) for matrix in (part.encoded.matrix, part.links))
    return {"method": method, "attributes": x, "links": links, **settings}


def checksum_of(matrix: Any, team: Team = ALONE) -> str:
    if matrix is None:
        return "none"
    matrix = matrix.matrix if isinstance(matrix, Expression) else matrix
    parts = [(matrix, matrix.dtype)] if not sp.issparse(matrix) else _sparse_parts(matrix)
    checksums = [0] * len(parts)
    for rank in range(team.size):  # each goes on where the one before has stopped
        for at, (part, dtype) in enumerate(parts if rank == team.rank else ()):
            for rows in row_blocks(part):
                block = np.ascontiguousarray(part[rows], dtype).reshape(-1)
                checksums[at] = zlib.crc32(block.view(np.uint8).data, checksums[at])
        checksums = team.agreed(checksums, rank)
    checksum = zlib.crc32(np.array(checksums, "<u4").data)
    return f"{team.sum(matrix.shape[0])} x {matrix.shape[1]} with the checksum {checksum:08x}"


def _sparse_parts(matrix: Any) -> list[tuple[np.ndarray, Any]]:
    if not (matrix.format == "csr" and matrix.has_canonical_format):
        matrix = matrix.tocoo().tocsr()
    return [(np.diff(matrix.indptr), "<i8"), (matrix.indices, "<i4"), (matrix.data, "<f8")]


@contextmanager
def resumable(
    folder: Path, identity: dict[str, Any], resume: bool, command: str, quiet: bool, team: Team
) -> Iterator[None]:
    """For the first rank, which has the folder."""
    path = folder / CHECKPOINT
    if not resume:
        path.unlink(missing_ok=True)
    try:
        with checkpointing(path, identity, resume, verbose=not quiet, team=team):
            yield
    except FloatingPointError:
        path.unlink(missing_ok=True)  # it would only lead to the same end
        raise
    except (KeyboardInterrupt, ConnectionError) as error:
        if not path.exists():
            raise
        line = f"{command} --out {shlex.quote(str(folder))} --resume"
        way = ", alone or under torchrun" * (team.size > 1)
        raise type(error)(
            f"{error} To go on from the checkpoint{way}:\n  {line}".lstrip()
        ) from None
