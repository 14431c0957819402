"""Max-sum inference against an exhaustive search of the energy."""

import itertools
import math

import numpy as np
import pytest
import torch

from posefab.compile import maxsum
from posefab.compile.maxsum import Skeleton
from posefab.errors import Refused


def random_case(seed, *, whole=True):
    """Few distinct values, so ties abound; offsets that reach past the map; ruled-out cells."""
    rng = np.random.default_rng(seed)
    joints, types, radius = (int(rng.integers(*span)) for span in [(2, 5), (1, 4), (0, 3)])
    height, width = rng.integers(1, 5 if joints < 4 else 4, 2)
    label = rng.permutation(joints)
    parents = [-1] * joints
    for i in range(1, joints):
        parents[label[i]] = int(label[rng.integers(i)])
    offsets = rng.integers(-3, 4, (joints - 1, types, 2)).tolist()
    nested = tuple(tuple(map(tuple, edge)) for edge in offsets)
    skeleton = Skeleton(tuple(parents), nested, radius, maxsum.PAIRINGS[seed % 2])

    def values(*shape):
        return torch.tensor(rng.integers(-1, 2, shape) * 1.0 if whole else rng.normal(size=shape))

    appearance = values(2, joints, height, width)
    pairwise = values(2, joints - 1, 2, types, height, width)
    for term in (appearance, pairwise):
        term[torch.tensor(rng.random(term.shape) < 0.1)] = -math.inf
    cost_x, cost_y = values(2, joints - 1, types, 2 * radius + 1)
    if seed % 3 == 2:
        cost_x = values(*cost_y.shape, 2 * radius + 1)  # tables
    return appearance, pairwise, cost_x.clone(), cost_y.clone(), skeleton


def best_link(pairwise, cost_x, cost_y, skeleton, e, child, parent):
    """Over all pairs of types: the best score of one edge, and its rank among equals."""
    best, radius = (math.inf, ()), skeleton.radius
    for k, a in itertools.product(range(skeleton.types), repeat=2):
        dx, dy = (child[i] - parent[i] - skeleton.offsets[e][k][i] for i in (0, 1))
        if max(abs(dx), abs(dy)) <= radius and (a == k or skeleton.pairing == "cartesian"):
            score = pairwise[e, 0, a, child[1], child[0]] + pairwise[e, 1, k, parent[1], parent[0]]
            row = cost_x[e, k] if cost_x.ndim == 3 else cost_x[e, k, dy + radius]
            score -= row[dx + radius] + cost_y[e, k, dy + radius]
            best = min(best, (-score, (k, dy, dx)))
    return -best[0], best[1]


def exhaustive(appearance, pairwise, cost_x, cost_y, skeleton):
    """For each root cell that has one: the best score and pose, by trying every placement."""
    joints, height, width = appearance.shape
    cells = [(x, y) for y in range(height) for x in range(width)]
    links = {
        key: best_link(pairwise, cost_x, cost_y, skeleton, *key)
        for key in itertools.product(range(joints - 1), cells, cells)
    }
    downward = [(e, skeleton.children[e]) for e in reversed(skeleton.order)]
    best = {}
    for pose in itertools.product(cells, repeat=joints):
        used = [links[e, pose[child], pose[skeleton.parents[child]]] for e, child in downward]
        score = sum(appearance[j, y, x] for j, (x, y) in enumerate(pose))
        score += sum(link[0] for link in used)
        if score > -math.inf:
            entry = (-score, [link[1] for link in used], pose)
            best[pose[skeleton.root]] = min(entry, best.get(pose[skeleton.root], entry))
    return {root: (-cost, pose) for root, (cost, _, pose) in best.items()}


def candidates(best, joints, count):
    def rank(cell):
        return -best[cell][0], cell[1], cell[0]

    def is_peak(cell):
        return cell == min((c for c in best if math.dist(c, cell) < 2), key=rank)

    peaks = sorted(filter(is_peak, best), key=rank)
    rows = [[best[cell][0], *itertools.chain(*best[cell][1])] for cell in peaks]
    return (rows + [[-math.inf] + [0] * 2 * joints] * count)[:count]


@pytest.mark.parametrize("seed", range(120))
def test_poses_and_root_map_equal_an_exhaustive_search(seed):
    appearance, pairwise, cost_x, cost_y, skeleton = case = random_case(seed)
    poses, roots = maxsum.best_poses(*case, 5), maxsum.root_scores(*case)
    for b in range(2):
        terms = (term.numpy() for term in (appearance[b], pairwise[b], cost_x, cost_y))
        best = exhaustive(*terms, skeleton)
        assert poses[b].tolist() == candidates(best, len(skeleton.parents), 5)
        for (y, x), score in np.ndenumerate(roots[b].numpy()):
            assert score == best.get((x, y), [-math.inf])[0]


def test_the_random_cases_hold_several_poses_and_none():
    found = [maxsum.best_poses(*random_case(seed), 5)[0, :, 0].isfinite() for seed in range(120)]
    counts = np.bincount([int(rows.sum()) for rows in found])
    assert min(counts[0], counts[1], counts[2:].sum()) >= 10


@pytest.mark.parametrize("seed", range(24))
def test_the_looked_up_gradient_equals_that_of_the_dense_pass(seed):
    *terms, skeleton = random_case(seed, whole=False)
    for term in terms:
        term.requires_grad_()
    sparse = maxsum.best_poses(*terms, skeleton, 3)[:, 0, 0]
    dense = maxsum.root_scores(*terms, skeleton).amax((1, 2))
    assert torch.equal(sparse, dense)
    gradients = (torch.autograd.grad(s[s.isfinite()].sum(), terms) for s in (sparse, dense))
    for ours, theirs in zip(*gradients, strict=True):
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("seed", range(12))
def test_shifts_move_each_joint_and_leave_the_scores(seed):
    appearance, *_ = case = random_case(seed)
    torch.manual_seed(seed)
    shifts = torch.randn(2, 2 * appearance.shape[1], *appearance.shape[2:], dtype=torch.float64)
    expected = maxsum.best_poses(*case, 3)
    for b, rows in enumerate(expected):
        for row in (row for row in rows if row[0].isfinite()):
            for joint, (x, y) in enumerate(row[1:].reshape(-1, 2).long().tolist()):
                row[1 + 2 * joint : 3 + 2 * joint] += shifts[b, 2 * joint : 2 * joint + 2, y, x]
    assert torch.equal(maxsum.best_poses(*case, 3, shifts), expected)


def test_max_conv_with_a_table_equals_the_literal_window():
    torch.manual_seed(0)
    x, table = torch.randn(2, 3, 4, 6), torch.randn(3, 5, 5)
    got = maxsum.max_conv(x, *maxsum.table(table))
    for b, c, row, column in np.ndindex(*x.shape):
        assert got[b, c, row, column] == max(
            x[b, c, row + dy, column + dx] - table[c, dy + 2, dx + 2]
            for dy, dx in itertools.product(range(-2, 3), repeat=2)
            if 0 <= row + dy < 4 and 0 <= column + dx < 6
        )


def test_max_conv_equals_the_literal_window():
    torch.manual_seed(0)
    x, deformation = torch.randn(2, 3, 4, 6), torch.randn(3, 4)
    got = maxsum.max_conv(x, *maxsum.parabola(deformation, 2))
    for b, c, row, column in np.ndindex(*x.shape):
        w1, w2, w3, w4 = deformation[c].tolist()
        expected = max(
            x[b, c, row + dy, column + dx].item() - (w1 * dx + w2 * dx**2 + w3 * dy + w4 * dy**2)
            for dy, dx in itertools.product(range(-2, 3), repeat=2)
            if 0 <= row + dy < 4 and 0 <= column + dx < 6
        )
        assert got[b, c, row, column].item() == pytest.approx(expected, abs=1e-5)


ONE = ((0, 1),)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (((-1, -1), (ONE,), 1), "not one tree"),
        (((-1, 2, 1), (ONE, ONE), 1), "not one tree"),
        (((-1, 5), (ONE,), 1), "not one tree"),
        (((-1,), (), 1), "two joints or more"),
        (((-1, 0, 0), (ONE,), 1), "has 2 edges"),
        (((-1, 0, 0), (ONE, ONE * 2), 1), "same number of offsets"),
        (((-1, 0), (((0.5, 1),),), 1), "not pairs of integers"),
        (((-1, 0), (ONE,), -1), "radius is -1"),
        (((-1, 0), (ONE,), 1, "free"), "tied or cartesian"),
    ],
)
def test_a_bad_skeleton_is_refused(arguments, words):
    with pytest.raises(Refused, match=words):
        Skeleton(*arguments)
