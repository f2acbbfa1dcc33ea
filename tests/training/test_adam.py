import torch

from dcpfast.training.adam import Adam
from tests.support import randn


def test_it_steps_as_torchs_does_whatever_the_gradients_layout():
    ours, theirs = (torch.nn.Parameter(randn(5, 7)) for _ in range(2))
    adam, plain = Adam([ours], 0.01), torch.optim.Adam([theirs], 0.01)
    for seed in range(70):
        theirs.grad = randn(7, 5, seed=seed).T
        adam.step({0: theirs.grad})
        plain.step()
    torch.testing.assert_close(ours, theirs)


def test_the_mean_gradient_of_a_dead_unit_ends_at_zero():
    adam = Adam([torch.nn.Parameter(torch.ones(3))], 0.01)
    for step in range(1000):
        adam.step({0: torch.full((3,), float(step == 0))})
    assert not adam._means[0].any()
