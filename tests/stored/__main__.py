"""Makes the missing files of this folder: `python -m tests.stored`.

Those that exist stand for the files that users have kept, so they are never made again.
"""

import json
from contextlib import suppress

import numpy as np
import pytest

from dcpfast.estimators.stored import MODEL, save_model
from dcpfast.experiments.runs import RESULT, Lfr, Run, perform
from dcpfast.experiments.tables import TABLES, ResultRow, markdown
from dcpfast.training.checkpoints.file import CHECKPOINT
from tests.stopping import Steps, checkpoint_at, fit_under
from tests.stored.cases import CASES, FOLDER, IDENTITY, STOPPED_STEP, A, X, resumable

for name, case in CASES.items():
    path = FOLDER / f"{name}-{MODEL.version}.safetensors"
    if not path.exists():
        model = case.estimator().fit(case.x, adjacency=case.links)
        save_model(model, path, {"ids": np.array(["007", "é"], object), "reading": {}})
        recorded = {"labels": model.labels_.tolist()}
        for method in ("predict_proba", "transform"):
            values = getattr(model, method)(case.new_x, adjacency=case.new_links)
            recorded[method] = values.astype(float).round(5).tolist()
        path.with_suffix(".json").write_text(json.dumps(recorded) + "\n")

path = FOLDER / f"checkpoint-{CHECKPOINT.version}.safetensors"
if not path.exists():
    model = resumable().fit(X, adjacency=A)
    recorded = {"labels": model.labels_.tolist(), "total": model.history_["total"]}
    path.with_suffix(".json").write_text(json.dumps(recorded) + "\n")
    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        Steps(patch).signal_at(STOPPED_STEP)
        fit_under(checkpoint_at(path, IDENTITY, verbose=False), resumable(), X, A)

path = FOLDER / f"result-{RESULT.version}.safetensors"
if not path.exists():
    changes = {
        "hidden": 8,
        "graph_hidden": 8,
        "embedding_dim": 2,
        "epochs": 3,
        "pretrain_epochs": 2,
    }
    result = perform(Run(Lfr(0.6, 0.2, 100), "dcp-dec", 0, changes), path)
    rows = [ResultRow({"dataset": result["dataset"], "method": "dcp-dec"}, [result])]
    path.with_suffix(".md").write_text(markdown(TABLES["real"](rows)))
