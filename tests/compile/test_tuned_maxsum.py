"""Float32 max-sum goes to tuned kernels, which must give the plain code's bits and gradients."""

import math

import numpy as np
import pytest
import torch

from posefab.compile import maxsum, maxsum_routes
from posefab.compile.maxsum import Skeleton


def random_case(seed, whole=False):
    """Maps from one cell to several vectors wide, and offsets that reach past them."""
    rng = np.random.default_rng(seed)
    radius, size = int(rng.integers(5)), (rng.integers(1, 20), rng.choice([1, 5, 63, 64, 65, 150]))
    offsets = rng.integers(-6, 7, (3, 3, 2)).tolist()
    nested = tuple(tuple(map(tuple, edge)) for edge in offsets)
    skeleton = Skeleton((1, -1, 1, 0), nested, radius, maxsum.PAIRINGS[seed % 2])

    def values(*shape):
        drawn = rng.integers(-1, 2, shape) if whole else rng.normal(size=shape)
        return torch.tensor(drawn, dtype=torch.float32)

    maps = values(2, 4, *size), values(2, 3, 2, 3, *size)
    for term in maps:
        term[torch.tensor(rng.random(term.shape) < 0.05)] = -math.inf
    side = 2 * radius + 1
    costs = maxsum.table(values(3, 3, side, side)) if seed % 3 == 0 else values(2, 3, 3, side)
    return [*maps, *(cost.clone() for cost in costs)], skeleton


def results(appearance, pairwise, cost_x, cost_y, skeleton):
    costs = cost_x[0], cost_y[0]
    return [
        maxsum.max_conv(pairwise[:, 0, 0], *costs),
        maxsum.message(appearance[:, 0], pairwise[:, 0], *costs, skeleton.edges[0]),
        maxsum.message(
            appearance[:, 1], pairwise[:, 1], *costs, skeleton.edges[1], torch.tensor([0.3, 1.7])
        ),
        maxsum.root_scores(appearance, pairwise, cost_x, cost_y, skeleton),
        maxsum.best_poses(appearance, pairwise, cost_x, cost_y, skeleton, 6),
    ]


def both_ways(function, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(maxsum, "_sweep", None)  # so the plain code cannot have run
        tuned = function()
    monkeypatch.setattr(maxsum_routes, "_are_ordinary", lambda _: False)
    return tuned, function()


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("seed", range(24))
def test_values_and_ties(seed, whole, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(1 + seed % 2))
    terms, skeleton = random_case(seed, whole)
    before = [term.clone() for term in terms]
    tuned, plain = both_ways(lambda: results(*terms, skeleton), monkeypatch)
    torch.testing.assert_close(tuned, plain, rtol=0, atol=0)
    torch.testing.assert_close(terms, before, rtol=0, atol=0)


@pytest.mark.parametrize("table", [False, True])
def test_a_map_that_is_taken_in_strips(table, monkeypatch):
    torch.manual_seed(0)
    edge = maxsum.Edge(((-30, 2), (0, 0), (500, -1)), 9)
    maps = torch.randn(1, 5, 1000), torch.randn(1, 2, 3, 5, 1000)
    costs = maxsum.table(torch.randn(3, 19, 19)) if table else torch.randn(2, 3, 19)
    weights = torch.tensor([0.3, 1.7])
    tuned, plain = both_ways(lambda: maxsum.message(*maps, *costs, edge, weights), monkeypatch)
    assert torch.equal(tuned, plain)


@pytest.mark.parametrize("seed", range(12))
def test_gradients(seed, monkeypatch):
    terms, skeleton = random_case(seed)
    terms = [term.requires_grad_() for term in terms]

    def gradients():
        found = [result[result.isfinite()] for result in results(*terms, skeleton)]
        total = sum((values * torch.arange(len(values)).cos()).sum() for values in found)
        return found, torch.autograd.grad(total, terms)

    tuned, plain = both_ways(gradients, monkeypatch)
    torch.testing.assert_close(tuned[0], plain[0], rtol=0, atol=0)
    torch.testing.assert_close(tuned[1], plain[1], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("term", range(4))
@pytest.mark.parametrize("seed", [4, 9])
def test_a_diverged_network_is_not_hidden(seed, term, value, monkeypatch):
    terms, skeleton = random_case(seed)
    terms[term].view(-1)[:: 7 if term < 2 else 1] = value
    tuned = results(*terms, skeleton)
    monkeypatch.setattr(maxsum_routes, "_are_ordinary", lambda _: False)
    torch.testing.assert_close(tuned, results(*terms, skeleton), rtol=0, atol=0, equal_nan=True)


def test_shapes_that_only_broadcast_or_do_not_match_reach_no_kernel():
    x, costs = torch.randn(2, 3, 4, 5), torch.rand(2, 1, 3)
    assert torch.equal(maxsum.max_conv(x, *costs), maxsum.max_conv(x, *costs.repeat(1, 3, 1)))
    (appearance, pairwise, *costs), skeleton = random_case(4)
    with pytest.raises((RuntimeError, IndexError)):
        maxsum.search(appearance, pairwise[:, :2], *costs, skeleton, 1)


def test_vmap_still_sees_through():
    x, costs = torch.randn(3, 1, 2, 4, 5), torch.rand(2, 2, 3)
    mapped = torch.vmap(lambda one: maxsum.max_conv(one, *costs))(x)
    assert torch.equal(mapped[:, 0], maxsum.max_conv(x[:, 0], *costs))
