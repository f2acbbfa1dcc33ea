"""What the default method holds at each of its peaks."""

from collections.abc import Iterator

from dcpfast.auto.settings import Settings
from dcpfast.core.devices import GPU_BLOCK
from dcpfast.core.mapped import BAND
from dcpfast.core.memory_estimate import (
    CLUSTERS,
    COLUMNS,
    LAYERS,
    LINK_BYTES,
    NODES,
    Allocation,
    Footprint,
    Peak,
    count_weights,
)
from dcpfast.preprocessing.neighbors import search_memory


def auto_memory(fit: Footprint, settings: Settings, is_sampled: bool) -> Iterator[Peak]:
    code, reduced = settings.code_width(int(fit.k)), min(fit.f, settings.width)
    width = settings.width if fit.f <= settings.few_directions else reduced  # of the unit rows
    if fit.f:
        yield _reduction(fit, width, settings)
    if fit.searches:
        yield search_memory(fit, fit.n * min(fit.f, settings.searched_width))

    width, is_whole = width if fit.f else code, fit.stepped == 1
    kept = [fit.rows(2 * width + reduced, NODES, is_whole), fit.links(16 * fit.searches)]
    normalized, hidden = fit.links(LINK_BYTES, is_whole), [*map(float, settings.hidden)]

    def on_gpu(width: float) -> Peak:
        """A GPU's own copy of the links, and a pass's blocks of them, or of rows this wide."""
        block = max(fit.link_block, 24 * min(fit.n * width, GPU_BLOCK))
        return [fit.links(12 * fit.on_gpu * is_whole, True), fit.only_on_gpu(block, NODES)]

    trained = min(settings.trained_nodes / fit.all_nodes, 1) if is_sampled and is_whole else 1
    training = [
        fit.in_step(trained * (sum(hidden) + (8 + 4 * fit.on_gpu) * code), LAYERS),
        fit.gathered(trained * fit.stepped * code),
        # The weights have two earlier copies too.
        Allocation(24 * count_weights(width, *hidden, code), LAYERS, True),
        fit.pairs(10 * trained**2),
    ]
    yield [*kept, normalized, *training, *on_gpu(max(hidden, default=0))]
    # Smoothing weighs the links anew, and walks with three codes side by side.
    walks = [fit.rows(4 * 3 * code, NODES, is_whole), fit.gathered(BAND, is_whole)]
    yield [*kept, normalized, *walks, fit.links(12, is_whole), *on_gpu(3 * code)]
    shares = Allocation(4 * 3 * fit.n * fit.k, CLUSTERS, is_whole)
    pieces = Allocation(
        64 * min(settings.n_pieces(int(fit.k), fit.all_nodes), fit.all_nodes) ** 2, CLUSTERS
    )
    yield [*kept, shares, pieces, fit.links(8, is_whole), *on_gpu(fit.k)]
    yield [kept[1], *fit.model_file(reduced + 4 * code)]


def _reduction(fit: Footprint, width: float, settings: Settings) -> Peak:
    """Each rank holds the whole sample."""
    rows = min(fit.all_nodes, settings.fitted_rows)
    values = fit.values * rows / fit.n
    sketch = 8 * width * (rows + 2 * min(fit.f, values))
    offsets = 8 * fit.f  # scipy picks sparse columns with a counter for each, used or not
    copies = max((4 if fit.is_dense else 50) * values, 4 * values + sketch)
    moved = (4 if fit.is_dense else 16) * values + sketch + 24 * min(values, GPU_BLOCK)
    return [Allocation(copies + offsets, COLUMNS), fit.only_on_gpu(moved, COLUMNS)]
