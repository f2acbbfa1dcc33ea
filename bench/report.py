"""`python -m bench.report` writes the results of `make bench` into the pages of docs/results/."""

import argparse
import json
import re
import sys
from math import floor, log10
from pathlib import Path

from bench.limits import operations_and_bytes

ROOT = Path(__file__).resolve().parent.parent
RESULTS, FOLDER = ROOT / "runs" / "bench.json", ROOT / "docs" / "results"

CONTENDERS = {
    "dcpfast": "dcpfast",
    "eager": "Reference",
    "compiled": "Compiled reference",
    "algebra": "Same algebra",
    "compiled-algebra": "Compiled algebra",
    "keops": "KeOps",
}
DENSE, ALGEBRA = ("eager", "compiled"), ("algebra", "compiled-algebra")


class Entries(dict):
    """The rows of one case, by contender or by N."""

    @property
    def title(self):
        return next(iter(self.values()))["title"]

    def figure(self, key, name="seconds"):
        return self.get(key, {}).get(name)

    def best(self, keys):
        return min(filter(None, map(self.figure, keys)), default=None)


def cases(results, *kinds):
    found = {}
    for row in results["rows"]:
        if row["kind"] in kinds and "title" in row:
            found.setdefault(row["case"], Entries())[row.get("contender", row.get("n"))] = row
    return found


def ratio(a, b):
    return None if a is None or not b else a / b


def number(value, scale=1):
    """Three significant digits or all the whole ones, and two decimals at most."""
    if value is None:
        return "-"
    value *= scale
    return f"{value:,.{min(max(2 - floor(log10(value)), 0), 2) if value else 0}f}"


def table(header, rows, words=1):
    """The first `words` columns are aligned left."""
    rule = "|" + "---|" * words + "--:|" * (len(header) - words)
    head, *body = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    return "\n".join([head, rule, *body]) if body else ""


def machine(results):
    versions = ", ".join(" ".join(pair) for pair in results["versions"].items())
    return f"Measured on {results['hardware']}, with {versions}."


def skipped(results):
    reasons = {row["skipped"]: None for row in results["rows"] if "skipped" in row}
    return f"Some cases are not measured: {'; '.join(reasons)}." if reasons else ""


def commands(results):
    rows = []
    for case in (row for row in results["rows"] if "contenders" in row):
        first = next(iter(case["contenders"].values()))["seconds"]
        for name, run in case["contenders"].items():
            times = run["seconds"], run["seconds"] / first, run["megabytes"]
            scores = (f"{run[score]:.3f}" if score in run else "-" for score in ("nmi", "ari"))
            found = str(run.get("clusters", "-"))
            rows.append((case["title"], name, *map(number, times), found, *scores))
    header = ["Data", "Command", "Time, s", "Ratio", "Peak, MB", "Clusters", "NMI", "ARI"]
    return table(header, rows, words=2)


def explaining(results):
    rows = [
        (
            row["title"],
            *map(number, (row["fit"], row["explain"], row["page"], row["page_megabytes"])),
            f"{(row['explain'] + row['page']) / row['fit']:.0%}",
        )
        for row in results["rows"]
        if "explain" in row
    ]
    return table(["Data", "Fit, s", "Explaining, s", "Report, s", "Report, MB", "Share"], rows)


def tenfold(results):
    rows = [
        (
            row["title"],
            " and ".join(f"{size:,}" for size in row["sizes"]),
            *map(number, (*row["times"], ratio(*row["times"][::-1]))),
        )
        for row in results["rows"]
        if "times" in row
    ]
    return table(["Case", "Sizes", "Smaller, s", "Larger, s", "Ratio"], rows, words=2)


def ops(results):
    rows = [
        (entries.title, *(number(entries.figure(contender), 1000) for contender in CONTENDERS))
        for entries in cases(results, "op").values()
    ]
    return table(["Op, ms", *CONTENDERS.values()], rows)


def gains(results):
    rows = []
    for entries in cases(results, "op").values():
        dense, ours = entries.best(DENSE), entries.figure("dcpfast")
        algebra = entries.best(ALGEBRA if entries.keys() & ALGEBRA else DENSE)
        parts = ratio(dense, algebra), ratio(algebra, ours), ratio(dense, ours)
        rows.append((entries.title, *map(number, parts)))
    return table(["Op", "Algebra", "Kernel", "Together"], rows)


def limits(results):
    rates = {
        row["case"]: row["amount"] / row["least_seconds"]
        for row in results["rows"]
        if row["kind"] == "machine" and "least_seconds" in row
    }
    if len(rates) < 2:
        return ""
    rows = []
    for entries in cases(results, "op").values():
        seconds, work = entries.figure("dcpfast"), entries.figure("dcpfast", "work")
        if seconds and work:
            operations, traffic = operations_and_bytes(**work)
            floor_seconds, bound = max(
                (operations / rates["operations"], "arithmetic"),
                (traffic / rates["bytes"], "memory"),
            )
            share = f"{floor_seconds / seconds:.0%}"
            rows.append((entries.title, bound, number(floor_seconds, 1000), share))
    header = ["Op", "Bound by", "Floor, ms", "Share of the limit"]
    return (
        f"The machine reaches {number(rates['operations'], 1e-9)} GFLOP/s in float32, and "
        f"{number(rates['bytes'], 1e-9)} GB/s.\n\n{table(header, rows, words=2)}"
    )


def epochs(results):
    rows = []
    for entries in cases(results, "epoch").values():
        ours, bf16, theirs = map(entries.figure, ("dcpfast", "bf16", "reference"))
        times = (number(seconds, 1000) for seconds in (ours, bf16, theirs))
        rows.append((entries.title, *times, *(number(ratio(theirs, x)) for x in (ours, bf16))))
    header = ["Epoch", "dcpfast, ms", "In bf16, ms", "Reference, ms", "Speed-up", "In bf16"]
    return table(header, rows)


def runs(results):
    names = ("pretrain", "train", "seconds", "megabytes")
    rows = [
        (entries.title, contender, *(number(row.get(name)) for name in names))
        for entries in cases(results, "run").values()
        for contender, row in entries.items()
    ]
    header = ["Run", "On", "Pretraining, s", "Training, s", "Whole fit, s", "Added, MB"]
    return table(header, rows, words=2)


def start(results):
    rows = [
        (
            row["title"],
            *(number(row.get(name), 1000) for name in ("seconds", "rival_seconds")),
            row.get("quality", "-"),
        )
        for row in results["rows"]
        if row["kind"] in ("kmeans", "neighbors", "command") and "seconds" in row
    ]
    return table(["Step", "dcpfast, ms", "scikit-learn, ms", "Result"], rows)


def growth(results):
    rows = [
        (entries.title, f"{n:,}", number(row.get("seconds"), 1000), number(row.get("megabytes")))
        for entries in cases(results, "op_growth", "epoch_growth").values()
        for n, row in entries.items()
    ]
    return table(["Case", "Nodes", "Time, ms", "Added, MB"], rows)


def _megabytes(results, kind, first, contenders):
    rows = [
        (entries.title, *(number(entries.figure(name, "megabytes")) for name in contenders))
        for entries in cases(results, kind).values()
    ]
    return table([first, *contenders.values()], rows)


def op_memory(results):
    return _megabytes(results, "op", "Op, MB", CONTENDERS)


def epoch_memory(results):
    contenders = {"dcpfast": "dcpfast", "bf16": "In bf16", "reference": "Reference"}
    return _megabytes(results, "epoch", "Training, MB", contenders)


def process_memory(results):
    rows = [
        (entries.title, number(entries.figure(max(entries), "megabytes")))
        for entries in cases(results, "process").values()
    ]
    return table(["Op", "Peak of the whole process, MB"], rows)


# Each page has a pair of markers for each of its blocks, named after the function.
PAGES = {
    "speed.md": (
        machine,
        skipped,
        commands,
        explaining,
        tenfold,
        runs,
        epochs,
        ops,
        gains,
        limits,
        start,
    ),
    "scaling.md": (machine, growth, op_memory, epoch_memory, process_memory),
}


def blocks(results):
    """Return the text for each pair of markers. It is empty where nothing was measured."""
    return {block.__name__: block(results) for page in PAGES.values() for block in page}


def filled(path, results):
    """Return the page with new text between each `<!-- name -->` and `<!-- /name -->`."""
    if not results["complete"]:
        raise ValueError(
            "these results are partial: run `make bench` on all cases, without failure"
        )
    page = path.read_text(encoding="utf-8")
    for block in PAGES[path.name]:
        name, text = block.__name__, block(results)
        found = re.search(rf"(?<=<!-- {name} -->).*(?=<!-- /{name} -->)", page, re.DOTALL)
        if not found:
            raise ValueError(f"{path} lacks the markers <!-- {name} --> and <!-- /{name} -->")
        between = f"\n\n{text}\n\n" if text else "\n"
        page = page[: found.start()] + between + page[found.end() :]
    return page


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=RESULTS)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="of the pages and the plots")
    asked = parser.parse_args()
    try:
        results = json.loads(asked.results.read_text())
        pages = {name: filled(asked.folder / name, results) for name in PAGES}
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    from bench import plots  # only the plots need matplotlib

    plots.rivals(cases(results, "op"), CONTENDERS, asked.folder / "rivals.svg")
    plots.growth(cases(results, "op_growth", "epoch_growth"), asked.folder / "growth.svg")
    for name, page in pages.items():
        (asked.folder / name).write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
