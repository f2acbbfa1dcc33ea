"""`--help`: the options in groups, and the settings of a method."""

import inspect
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from dcpfast.cli.startup import check_method, first_imports
from dcpfast.core.names import AUTO_SETTINGS

_GROUPS = {
    "Your data": "--edges --id --ignore --labels",
    "Clusters": "-k --within",
    "Reading the results": "--name --compare --export --no-report",
    "Where they go": "--out --overwrite --resume --quiet",
    "Cells, batches and tissue": "--layer --use-rep --batch-key --spatial",
    "Overruling a guess about a file": "--as --sep --decimal --encoding --header --ends --weight "
    "--bipartite",
    "Method": "--method --preset --init --knn --epochs --seed --set",
    "Speed and memory": "--device --batch-size --precision --backend",
}
_ENTRY = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


def format_options(params: Iterable[Any], context: Any, formatter: Any) -> None:
    shown = {p.opts[0]: p for p in params if p.get_help_record(context)}
    groups = {"Arguments": [flag for flag, p in shown.items() if p.param_type_name == "argument"]}
    if "--no-report" in shown:  # the other commands have few options
        groups |= {title: flags.split() for title, flags in _GROUPS.items()}
    groups["Other options" if len(groups) > 1 else "Options"] = [*shown]
    for title, flags in groups.items():
        if own := [shown.pop(flag) for flag in flags if flag in shown]:
            with formatter.section(title):
                formatter.write_dl([param.get_help_record(context) for param in own])
    if context.command.name == "train":
        _format_settings(_method_in(context.meta["words"]), formatter)


def _method_in(words: list[str]) -> str | None:
    """`--help` acts before the other options are parsed."""
    parts = [part for word in words for part in word.split("=", word.startswith("--"))]
    return dict(pairwise(parts)).get("--method")


def _format_settings(method: str | None, formatter: Any) -> None:
    """Only a method that is named waits for torch."""
    with formatter.section(f"Settings of {method or 'auto'}, for --set"):
        if method is None:
            formatter.write_text(", ".join(AUTO_SETTINGS))
            formatter.write_paragraph()
            formatter.write_text("Add --method auto, or another method, for meanings and defaults.")
            return
        check_method(method := method if ":" in method else method.lower(), {})
        with first_imports():
            from dcpfast.cli.job import class_of_method
            from dcpfast.estimators import DCPDEC, SCGC, GraphClustering

        kind = class_of_method(method)
        defaults = kind().get_params() | {"random_state": 0, "verbose": True}
        meanings = {name: f"Its own ({form})." for name, form in getattr(kind, "_OWN", {}).items()}
        for documented in (kind, SCGC, DCPDEC, GraphClustering):  # a baseline refers to those
            meanings |= {k: v for k, v in _arguments(documented).items() if k not in meanings}
        for name in (name for name in meanings if defaults.get(name) is not None):
            meanings[name] = meanings[name].partition(" None ")[0]  # another method's default
        names = sorted(defaults, key=[*meanings, *defaults].index)
        formatter.write_dl(
            [(f"{name}={_typed(defaults[name])}", meanings.get(name, "")) for name in names]
        )


def _arguments(kind: type) -> dict[str, str]:
    """The entries under "Args" in its docstring."""
    section = inspect.cleandoc(kind.__doc__ or "").partition("\nArgs:\n")[2].partition("\n\n")[0]
    return {name: " ".join(text.split()).replace("`", "") for name, text in _ENTRY.findall(section)}


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
