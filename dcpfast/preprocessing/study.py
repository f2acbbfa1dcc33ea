"""How the nodes were sampled: in which batch and section, and where in the tissue.

pandas is imported where it is needed, so that arrays do not wait for it to load.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from dcpfast.core.groups import members_of
from dcpfast.preprocessing.columns.base import folded, listed

BATCHES_NOTE = "the batches, whose differences are removed"
MOST_BATCHES = 1000
_NUMBERED = r"(_?(id|name|no|nr|number))?"
# The first of these that a table has names its sections.
_SECTIONS = [f"{word}{_NUMBERED}" for word in ("library", "section", "slice", "slide", "sample")]
_SECTIONS += [f"batch{_NUMBERED}", "orig_ident"]
_BATCHES = re.compile(
    r"(.*_)?(batch|sample|library|section|slice|slide|donor|patient|subject|individual|replicate|"
    rf"lane|plate|run|site|study|dataset|experiment|tech|technology|orig_ident|gem_well){_NUMBERED}"
)
_FIELDS = re.compile(rf"(.*_)?(fov|image|roi|core|puck|tile|bregma|animal|mouse){_NUMBERED}")
_WHOLE_FLOAT = re.compile(r"^(-?\d+)[.,]0+$")
_FEWEST = 5  # the nodes that a batch has on average. With fewer, the column is more like an id
_PROBES, _MIXED = 2000, 0.5  # cells; and their share of strange neighbors, over that of chance
_FOLLOWS = 0.2  # the share of their information that clusters and batches have in common


class StudyOptions(NamedTuple):
    """The estimators' parameters of these names."""

    layer: str | None = None
    use_rep: str | None = None
    batch_key: str | None = None
    spatial: bool = False


class Groups(NamedTuple):
    """The values of a column, without regard to case and spacing. Empty cells are a group too."""

    column: str
    codes: np.ndarray  # (N,) from 0, in the order of first appearance
    names: list[str]

    @staticmethod
    def of(frame: Any, column: Any) -> Groups:
        from dcpfast.preprocessing.columns.parsing import distinct

        codes, texts = distinct(frame.iloc[:, frame.columns.tolist().index(column)])
        texts = [_WHOLE_FLOAT.sub(r"\1", text) for text in texts]
        places: dict[str, int] = {}
        merged = np.array([places.setdefault(folded(text), len(places)) for text in texts], np.intp)
        names = [texts[at] for at in np.unique(merged, return_index=True)[1]]
        return Groups(str(column), merged[codes], names)

    @property
    def are_samples(self) -> bool:
        return 1 < len(self.names) <= len(self.codes) // _FEWEST

    def members(self) -> list[np.ndarray]:
        return members_of(self.codes, len(self.names))

    def crossed(self, other: Groups) -> Groups:
        """A group for each pair that occurs. If one refines the other, it is that one."""
        pairs, codes = np.unique(self.codes * len(other.names) + other.codes, return_inverse=True)
        for groups in (self, other):
            if len(groups.names) == len(pairs):
                return groups
        parts = (divmod(pair, len(other.names)) for pair in pairs.tolist())
        names = [f"{self.names[first]}, {other.names[second]}" for first, second in parts]
        return Groups(f"{self.column}, {other.column}", codes, names)


class Study(NamedTuple):
    is_spatial: bool = False  # whether the links join neighbors in a tissue
    batches: Groups | None = None  # to be corrected
    sections: Groups | None = None  # each has its own frame of coordinates
    positions: np.ndarray | None = None  # (N, 2 or more)
    suspects: tuple[Groups, ...] = ()  # columns that are named like batches, and not corrected
    corrected: tuple[str, ...] = ()  # keys of obsm that are named like a corrected embedding

    @staticmethod
    def of(
        frame: Any,
        options: StudyOptions,
        positions: np.ndarray | None = None,
        corrected: tuple[str, ...] = (),
        others: Collection[str] = (),
        are_new: bool = False,
    ) -> Study:
        """Read it off a frame with a row for each node, or None.

        `others` are columns with a known use. Nodes that `are_new` to a model may lack the batches'
        column, and are then all of one batch.
        """
        columns = [] if frame is None else frame.columns.tolist()
        batches = None
        if (key := options.batch_key) is not None:
            if (column := _find(columns, key)) is not None:
                batches = Groups.of(frame, column)
            elif not are_new:
                have = f"; there are {listed(columns, 30)}" if columns else ": the data has none"
                raise ValueError(f"--batch-key (batch_key) names no column with {key!r}{have}")
        if batches and not are_new and len(batches.names) > 1 and not batches.are_samples:
            raise ValueError(
                f"--batch-key (batch_key) needs a column of batches, but {batches.column!r} has "
                f"{len(batches.names):,} different values in {len(batches.codes):,} rows"
            )
        if batches and len(batches.names) > MOST_BATCHES:
            raise ValueError(
                f"--batch-key (batch_key) takes up to {MOST_BATCHES:,} batches, but "
                f"{batches.column!r} has {len(batches.names):,}"
            )
        named = {_plain(c): c for c in reversed(columns) if c not in others}
        sections = None
        if options.spatial or positions is not None:
            sections = _sections(
                frame, named, positions, batches if options.spatial else None, are_new
            )
        if options.spatial and positions is not None and not are_new:
            _warn_of_stacks(frame, [*named.values()], positions, sections)
        if options.spatial and key is None and sections and len(sections.names) <= MOST_BATCHES:
            batches = sections
        likely = (c for name, c in reversed(named.items()) if _BATCHES.fullmatch(name))
        groups = [] if batches or are_new else [Groups.of(frame, column) for column in likely]
        suspects = tuple(group for group in groups if group.are_samples)
        return Study(bool(options.spatial), batches, sections, positions, suspects, corrected)

    def doubts(self, clusters: np.ndarray) -> Iterator[str]:
        """Say so if the clusters follow a column of batches."""
        shares = [_shared_information(clusters, groups.codes) for groups in self.suspects]
        if shares and max(shares) > _FOLLOWS:
            column = self.suspects[int(np.argmax(shares))].column
            ready = "".join(
                f", or take the corrected embedding with --use-rep {key} (use_rep)"
                for key in self.corrected[:1]
            )
            yield (
                f"The clusters follow the column {column!r}, so they may show a batch effect. To "
                f"remove the differences between its groups, pass --batch-key {column} "
                f"(batch_key){ready}."
            )


def _sections(
    frame: Any,
    named: dict[str, Any],
    positions: np.ndarray | None,
    batches: Groups | None,
    are_new: bool,
) -> Groups | None:
    """The first usual column, crossed with any like it whose groups still lie over each other."""
    usual = [c for form in _SECTIONS for name, c in named.items() if re.fullmatch(form, name)]
    others = [c for name, c in named.items() if _BATCHES.fullmatch(name) or _FIELDS.fullmatch(name)]
    groups = {column: Groups.of(frame, column) for column in usual + others}
    sections = next((groups[column] for column in usual if groups[column].are_samples), None)
    if batches:
        sections = sections.crossed(batches) if sections else batches
    for more in groups.values():
        if positions is not None and _overlap(positions, more, sections):
            sections = sections.crossed(more) if sections else more
    if not sections and are_new:  # a model knows a fitted section by its name
        return next((found for found in groups.values() if len(found.names) == 1), None)
    return sections


def _warn_of_stacks(
    frame: Any, columns: list[Any], positions: np.ndarray, sections: Groups | None
) -> None:
    """Joined files leave each section's rows together, but so does sorting by cell type."""
    for column in columns:
        if len(Groups.of(frame.head(_FEWEST), column).names) > 1:
            continue
        groups = Groups.of(frame, column)
        if (np.diff(groups.codes) >= 0).all() and _overlap(positions, groups, sections):
            warnings.warn(
                f"The groups of the column {groups.column!r} lie over each other. If they are "
                f"sections, pass --batch-key {groups.column} (batch_key) to keep them apart.",
                stacklevel=1,
            )
            return


def _overlap(positions: np.ndarray, groups: Groups, sections: Groups | None) -> bool:
    """Whether the groups cover the same places of a section, as their cells' neighbors show."""
    from scipy.spatial import KDTree

    outer = sections or Groups("", np.zeros_like(groups.codes), [""])
    if not (inner := outer.crossed(groups)).are_samples or len(inner.names) == len(outer.names):
        return False
    points = np.c_[positions, outer.codes * (1 + 2 * np.ptp(positions, axis=0).sum())]
    some = np.arange(0, len(points), 1 + len(points) // _PROBES)
    near = KDTree(points, balanced_tree=False).query(points[some], _FEWEST)[1]
    found = np.mean((inner.codes[near] != inner.codes[some, None])[near != some[:, None]])
    sizes = [np.bincount(codes)[codes[some]] for codes in (inner.codes, outer.codes)]
    return bool(found > _MIXED * np.mean(1 - sizes[0] / sizes[1]))


def _find(columns: list[Any], name: str) -> Any:
    forms = (str, folded, _plain)
    return next((c for form in forms for c in columns if form(c) == form(name) != ""), None)


def _plain(name: object) -> str:
    """Library ID, libraryId and library.id all give library_id."""
    words = re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))))
    return "_".join(words)


def _shared_information(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information, less that of a shuffle, as a share of the smaller entropy."""

    def entropy(codes: np.ndarray) -> float:
        shares = np.unique(codes, return_counts=True)[1] / len(codes)
        return float(-shares @ np.log(shares))

    first, apart = first.astype(np.int64) * (second.max() + 1), (entropy(first), entropy(second))
    found = sum(apart) - entropy(first + second)
    chance = sum(apart) - entropy(first + np.random.default_rng(0).permutation(second))
    return (found - chance) / max(min(apart) - chance, 1e-9) if min(apart) else 0.0
