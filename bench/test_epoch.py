"""One epoch of joint training with a paper's preset: losses, gradients and the Adam step."""

import pytest

from dcpfast.capture import WARM_UP_CALLS
from dcpfast.descent import Descent
from dcpfast.estimators import METHODS, base
from dcpfast.io.read import read_dataset
from dcpfast.trainer import can_capture
from tests.support import public_file

CASES = [
    *(("dcp-dec", name) for name in ("cora", "citeseer", "acm", "usps")),
    *((method, name) for method in ("scgc", "scgc-star") for name in ("acm", "usps")),
]


@pytest.mark.parametrize(("method", "name"), CASES)
def test_epoch(timed, device, backend, method, name, request):
    data = read_dataset(public_file(f"data/{name}.npz"))
    model = METHODS[method].from_preset(
        name,
        n_clusters=int(data.labels.max()) + 1,
        pretrain_epochs=2,
        n_init=1,
        epochs=2,
        backend=backend,
        device=device,
        random_state=0,
    )
    networks = model.fit(data.attributes, adjacency=data.links)._method
    x = model._attributes(data.attributes, reset=False)
    graph = base._graph(x, model.adjacency_, backend, model._device)
    capture = can_capture(networks, graph)
    parameters = list(networks.parameters())
    descent = Descent(lambda: networks.terms(graph), parameters, model.learning_rate, capture)
    request.addfinalizer(descent.close)
    for _ in range(WARM_UP_CALLS if capture else 0):
        descent.step()
    timed(f"{method} epoch, {name}", descent.step)
