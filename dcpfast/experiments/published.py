"""The figures that the papers print.

The files in `paper/` are tables 3 to 6 of Zheng, Jia, Yu and Li, "Deep Embedded Clustering with
Distribution Consistency Preservation for Attributed Networks".
"""

from pathlib import Path

import pandas as pd

# SCGC*'s share of time saved against AGCN, from Kulatilleke, Portmann and Chandra.
SAVED = {"scgc-star": {"train": 0.55, "inference": 0.81}}


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parent / "paper" / f"{name}.csv")


def real() -> pd.DataFrame:
    return _table("real").melt(["dataset", "metric"], var_name="method", value_name="published")


def lfr() -> pd.DataFrame:
    table = _table("lfr").rename(columns={"dfcn:z": "dfcn"})
    return table.melt(["noise", "mu", "metric"], var_name="method", value_name="published")


def layers() -> pd.DataFrame:
    table = _table("layers").melt("layers", var_name="metric", value_name="published")
    return table.assign(dataset="usps", method="dcp-dec")


def seconds() -> pd.DataFrame:
    return _table("seconds").melt("method", var_name="dataset", value_name="published_seconds")
