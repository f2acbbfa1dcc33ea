"""Gather the parts, and fill in the templates."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dcpfast.core.groups import largest
from dcpfast.explanation import formats
from dcpfast.explanation.profiles import Level, Profiles
from dcpfast.explanation.shift import Shift
from dcpfast.report import batches, drawing, grids, levels, tissue
from dcpfast.report.drawing import MAX_CARDS
from dcpfast.report.explorer import explorer
from dcpfast.report.map import Map

_FOLDER, _IN_A_NOTEBOOK = Path(__file__).parent, 40  # clusters
_FILTERS = (
    *(formats.clip, formats.contrast, formats.count, formats.link_kind, formats.number),
    *(formats.percent, formats.within_sections, drawing.color),
)
_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update({function.__name__: function for function in _FILTERS})
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}


def write_report(path: Path, profiles: Profiles) -> None:
    """Write one HTML file that loads nothing. See docs/report.md."""
    page = _of_new_nodes(profiles) if profiles.findings.trained else _of_a_fit(profiles)
    path.write_text(page, encoding="utf-8", errors="replace")  # a file's name may not be Unicode


def notebook_view(profiles: Profiles) -> str:
    picture = _render("map.svg", profiles, map=Map(profiles.findings))
    shown = largest(profiles.chosen.sizes, _IN_A_NOTEBOOK)
    return _render(
        "notebook.html",
        profiles,
        picture=b64encode(picture.encode()).decode(),
        shown_clusters=shown,
    )


def _of_a_fit(profiles: Profiles) -> str:
    findings, map = profiles.findings, Map(profiles.findings)
    listed = [
        (level, largest(level.sizes, MAX_CARDS if level.is_chosen else levels.MAX_BLOCKS))
        for level in profiles.levels.values()
    ]
    shown, history = largest(profiles.chosen.sizes, MAX_CARDS), findings.summary["history"]
    return _page(
        "page.html",
        profiles,
        map=map,
        listed=listed,
        shown_clusters=shown,
        explorer=explorer(profiles, map, _named(profiles, listed)),
        tissue=tissue.tissue(findings),
        make_up=batches.make_up(profiles, shown),
        levels=levels.picture(findings),
        links=grids.link_grid(profiles),
        confusion=grids.confusion_grid(findings),
        curves={term: drawing.curve_path(losses) for term, losses in history.items() if losses},
        treatments=_by_treatment(findings.summary["columns"]),
    )


def _of_new_nodes(profiles: Profiles) -> str:
    assert profiles.findings.trained is not None
    shift = Shift.of(profiles.findings, profiles.findings.trained)
    shown = sorted(largest(np.maximum(shift.then, shift.now), MAX_CARDS))
    return _page("new_nodes.html", profiles, shift=shift, shown_clusters=shown)


def _page(template: str, profiles: Profiles, **parts: Any) -> str:
    script, sizes = (_FOLDER / "page.js").read_text("utf-8"), profiles.chosen.sizes
    return _render(
        template,
        profiles,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        comparisons=[(one, grids.comparison_grid(one, sizes)) for one in profiles.comparisons],
        **parts,
    )


def _render(template: str, profiles: Profiles, **parts: Any) -> str:
    findings = profiles.findings
    return _TEMPLATES.get_template(template).render(
        profiles=profiles,
        chosen=profiles.chosen,
        found=np.count_nonzero(profiles.chosen.sizes),
        findings=findings,
        noun=findings.noun,
        run=findings.summary,
        warnings=_warnings(findings.summary),
        **parts,
    )


def _named(profiles: Profiles, listed: list[tuple[Level, list[int]]]) -> Iterator[int]:
    """The nodes on the cards."""
    for level, cluster in ((level, cluster) for level, shown in listed for cluster in shown):
        yield from (*level.typical[cluster], *level.hubs[cluster])
        if level.is_chosen:
            yield from (*level.outliers[cluster], *(node for node, _ in profiles.bridges(cluster)))


def _warnings(run: dict[str, Any]) -> list[str]:
    """Most doubts about a training hold for its cuts too."""
    inherited = run["training"]["warnings"] if "training" in run else []
    return [*(run["warnings"] or ()), *(f"In training: {warning}" for warning in inherited)]


def _by_treatment(columns: dict[str, str]) -> list[tuple[str, list[str]]]:
    groups: dict[str, list[str]] = {}
    for name, treatment in columns.items():
        groups.setdefault(treatment, []).append(name)
    return list(groups.items())
