"""The figures that the papers print.

The files in `paper/` are tables 3 to 6 of Zheng, Jia, Yu and Li, "Deep Embedded Clustering with
Distribution Consistency Preservation for Attributed Networks".
"""

from importlib.resources import files

import pandas as pd

# SCGC*'s share of time saved against AGCN, from Kulatilleke, Portmann and Chandra.
SAVED = {"scgc-star": {"train": 0.55, "inference": 0.81}}


def _table(name: str) -> pd.DataFrame:
    with (files(__package__) / "paper" / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file)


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
