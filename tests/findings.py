"""Made-up findings, for the tests of what is said and shown of them."""

import dataclasses

import numpy as np

from dcpfast.explanation.findings import Findings
from dcpfast.preprocessing.columns.base import Readable
from dcpfast.preprocessing.study import Groups, Study
from tests.support import links_of

MARKUP = [
    "<script>console.log(1)</script>",
    "</script></title></svg></style><h6>",
    '"><img src=x onerror=console.log(1)>',
    "' onload='x &amp; <!--",
    "{{7*7}} {% raw %}",
    "=1+1",
]


def findings_of(clusters, summary=(), **fields):
    """A run whose clusters lie far apart, with a ring of links."""
    clusters = np.asarray(clusters)
    n, k, rng = len(clusters), int(clusters.max()) + 1, np.random.default_rng(0)
    embedding = (4 * rng.normal(size=(k, 6))[clusters] + rng.normal(size=(n, 6))).astype("f4")
    run = {
        "method": "auto",
        "settings": {"epochs": 3},
        "n_nodes": n,
        "n_edges": n,
        "n_attributes": 6,
        "n_clusters": k,
        "n_clusters_from": "given",
        "candidates": [],
        "device": "cpu",
        "kernels": "base",
        "seconds": {"total": 1.0},
        "metrics": {"modularity": 0.5, "conductance": 0.25, "silhouette": -0.125, "stability": 1},
        "warnings": [],
        "history": {"total": [3.0, 2.0, 1.5], "contrast": [1.0, 1.0, 1.0]},
        "command": "dcpfast train nodes.csv",
        "columns": {"age": "scaled"},
        "links_from": "given",
    }
    usual = Findings(
        name="nodes",
        summary=run | dict(summary),
        ids=np.arange(n),
        titles=None,
        clusters=clusters,
        levels={},
        confidence=np.full(n, 0.75, np.float32),
        typicality=rng.uniform(0.5, 1, n),
        embedding=embedding,
        links=links_of(np.column_stack([np.arange(n), np.roll(np.arange(n), 1)]), n),
        attributes=[Readable(embedding, list("abcdef"))],
        labels=clusters,
        class_names=None,
    )
    return dataclasses.replace(usual, **fields)


def with_text(texts):
    """The texts in every place that a user fills."""
    k = len(texts)
    clusters = np.repeat(np.arange(k), 20)
    groups, ids = Groups(texts[1], clusters, texts), np.array(texts, dtype=object)[clusters]
    return findings_of(
        clusters,
        {
            "warnings": texts,
            "command": " ".join(texts),
            "columns": {text: text for text in texts},
            "settings": {"knn_metric": texts[2]},
        },
        name=texts[1],
        ids=ids,
        titles=np.array(texts, dtype=object)[clusters - 1],
        attributes=[Readable(np.eye(k)[clusters], texts, "words", "about", texts=ids[::-1])],
        compared=[groups],
        levels={1: 0 * clusters, k: clusters},
        class_names=texts,
        study=Study(True, groups, groups, np.random.default_rng(0).random((20 * k, 2))),
    )
