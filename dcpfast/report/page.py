"""Gather the parts, and fill in the template."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from dcpfast.report import drawing, formats, grids
from dcpfast.report.cluster_cards import portraits
from dcpfast.report.findings import Findings
from dcpfast.report.projection import project


def write_report(path: Path, findings: Findings) -> None:
    """Write one HTML file that needs no network and runs no script. See docs/report.md."""
    projection, flows = project(findings), grids.cluster_flows(findings)
    page = _template().render(
        findings=findings,
        run=findings.summary,
        projection=projection,
        frame=(drawing.MAP_WIDTH, drawing.MAP_HEIGHT),
        clouds=drawing.clouds(findings, projection),
        portraits=portraits(findings, flows),
        links=grids.link_grid(findings, flows),
        confusion=grids.confusion_grid(findings),
        curves=drawing.curves(findings.summary["history"]),
        treatments=_by_treatment(findings.summary["columns"]),
    )
    path.write_text(page, encoding="utf-8", errors="replace")  # a file's name may not be Unicode


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = formats.clip, formats.count, formats.number, formats.percent, drawing.color
    environment.filters.update({function.__name__: function for function in filters})
    return environment.get_template("page.html")


def _by_treatment(columns: dict[str, str]) -> list[tuple[str, list[str]]]:
    groups: dict[str, list[str]] = {}
    for name, treatment in columns.items():
        groups.setdefault(treatment, []).append(name)
    return list(groups.items())
