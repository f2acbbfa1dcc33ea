"""Whose a checkpoint or a finished run is, and what to tell a user who stops a run."""

import json
import shlex
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.cli.job import Job
from dcpfast.cli.run_folder.files import CHECKPOINT
from dcpfast.cli.run_folder.results import Results, finished_run, has_checkpoint
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.mapped import row_blocks
from dcpfast.estimators import GraphClustering
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.catalog import METHODS
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.columns.base import Expression
from dcpfast.preprocessing.prepared import Prepared
from dcpfast.preprocessing.study import StudyOptions
from dcpfast.training.checkpoints import Checkpoint
from dcpfast.training.checkpoints.file import CHECKPOINT as CHECKPOINT_FORMAT

_FREE = ("verbose", "device")  # settings that a resumed run may change


def former_defaults(job: Job) -> dict[str, Any]:
    """Files of version 1 record settings that were then the defaults, and that nobody typed."""
    kind, folder = METHODS.get(job.method, Estimator), job.out
    former = {"epochs": 50} if kind is GraphClustering else getattr(kind, "_PAPER", {})
    if not (job.resume and folder and not job.preset and former):
        return {}
    if has_checkpoint(folder):
        recorded = CHECKPOINT_FORMAT.read(folder / CHECKPOINT)["identity"]
    else:
        recorded = {} if job.overwrite else (finished_run(folder) or {}).get("settings", {})
    return {name: value for name, value in former.items() if recorded.get(name) == value}


def identity_of(
    method: str, model: Estimator, shard: Prepared, comm: Communicator
) -> dict[str, Any]:
    """All that a checkpoint's run must share with this one. The number of ranks is not in it."""
    settings = {k: v for k, v in model.get_params().items() if k not in _FREE}
    # The first chooses among trainings, and changes none. The others act through the data.
    for name in ("max_clusters", *StudyOptions._fields):
        del settings[name]
    x, links = checksum_of(shard.matrix, comm), checksum_of(shard.links, comm)
    return {"method": method, "attributes": x, "links": links, **settings}


def data_checksums(data: Dataset, identity: dict[str, Any]) -> dict[str, str]:
    """All of the data that a finished run's results depend on."""
    ids = "none"
    if data.ids is not None:
        checksum = zlib.crc32(json.dumps([*map(str, data.ids.tolist())]).encode())
        ids = f"{len(data.nodes)} with the checksum {checksum:08x}"
    return {
        "attributes": identity["attributes"],
        "links": identity["links"],
        "ids": ids,
        "labels": labels_checksum(data),
    }


def labels_checksum(data: Dataset) -> str:
    return checksum_of(None if data.labels is None else data.labels[:, None], SINGLE_PROCESS)


def differences(finished: dict[str, Any], asked: dict[str, Any]) -> list[str]:
    """Compare two runs by those keys of run.json that `asked` has, as far as both have them."""
    found = []
    for key, now in json.loads(json.dumps(asked)).items():  # tuples become lists
        if key in _FREE or (was := finished.get(key, now)) == now:
            continue
        if isinstance(was, dict) and isinstance(now, dict):
            found += differences(was, now)
        else:
            found.append(f"{key} was {was!r} and is now {now!r}")
    return found


def checksum_of(matrix: Any, comm: Communicator) -> str:
    if matrix is None:
        return "none"
    matrix = matrix.matrix if isinstance(matrix, Expression) else matrix
    parts = [(matrix, matrix.dtype)] if not sp.issparse(matrix) else _sparse_parts(matrix)
    checksums = [0] * len(parts)
    for rank in range(comm.size):  # each goes on where the one before has stopped
        for at, (part, dtype) in enumerate(parts if rank == comm.rank else ()):
            for rows in row_blocks(part):
                block = np.ascontiguousarray(part[rows], dtype).reshape(-1)
                checksums[at] = zlib.crc32(block.view(np.uint8).data, checksums[at])
        checksums = comm.broadcast(checksums, rank)
    checksum = zlib.crc32(np.array(checksums, "<u4").data)
    n_rows = comm.total_rows(matrix.shape[0])
    return f"{n_rows} x {matrix.shape[1]} with the checksum {checksum:08x}"


def _sparse_parts(matrix: Any) -> list[tuple[np.ndarray, Any]]:
    if not (matrix.format == "csr" and matrix.has_canonical_format):
        matrix = matrix.tocoo().tocsr()
    return [(np.diff(matrix.indptr), "<i8"), (matrix.indices, "<i4"), (matrix.data, "<f8")]


@contextmanager
def resumable(
    job: Job, results: Results, identity: dict[str, Any], comm: Communicator
) -> Iterator[Checkpoint]:
    """For the first rank, which has the folder."""
    path = results.folder / CHECKPOINT
    if not job.resume:
        results.drop_checkpoint()
    try:
        checkpoint = Checkpoint(path, identity, job.resume, comm, verbose=not job.quiet)
        with checkpoint.on_signals():
            yield checkpoint
    except FloatingPointError:
        results.drop_checkpoint()  # it would only lead to the same end
        raise
    except (KeyboardInterrupt, ConnectionError) as error:
        if not path.exists():
            raise
        way = ", alone or under torchrun" * (comm.size > 1)
        stop: Any = type(error)(f"{error} To go on from the checkpoint{way}:".lstrip())
        places = [*(word for p in job.exports for word in ("--export", p)), "--out", results.folder]
        stop.__notes__ = [f"  {job.command} {shlex.join(map(str, places))} --resume"]
        raise stop from None
