"""Runs the commands in this process, and reads what they write."""

import csv
import json
from pathlib import Path

from typer.testing import CliRunner

from dcpfast.__main__ import app

QUICK = ["--set=epochs=5", "--set=hidden=32", "--set=n_init=3"]


def _run(command, arguments, status):
    result = CliRunner().invoke(app, [command, *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def train(*arguments, status=0):
    return _run("train", arguments, status)


def cut(*arguments, status=0):
    return _run("cut", arguments, status)


def predict(*arguments, status=0):
    return _run("predict", arguments, status)


def reproduce(*arguments, status=0):
    return _run("reproduce", arguments, status)


def summary(folder="out"):
    return json.loads(Path(folder, "run.json").read_text())


def table(folder="out", name="assignments.csv"):
    with Path(folder, name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def clusters(folder="out"):
    return {node: cluster for node, cluster, _ in table(folder)[1:]}
