"""OpenCV's HOG and scikit-learn's forests: WINDOWS.npz TREES DEPTH COUNT...

It is given the finished pyramid, and its splits read one feature, which spares it the differences.
For each count of windows, it prints the milliseconds of each way to call it.
"""

from __future__ import annotations

import json
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier


class Peer:
    def __init__(self, levels: Sequence[Any], classes: Any, trees: int, depth: int) -> None:
        hog = cv2.HOGDescriptor  # type: ignore[attr-defined]
        self.hogs = [hog(level.shape[2:0:-1], (16, 16), (8, 8), (8, 8), 9) for level in levels]
        features = self.features(levels)
        forest = partial(RandomForestClassifier, trees, max_depth=depth, max_features=2)
        self.forests = [forest(random_state=0).fit(features, own) for own in classes.T]

    def features(self, levels: Sequence[Any]) -> Any:
        pairs = zip(self.hogs, levels, strict=True)
        return np.hstack([[hog.compute(picture) for picture in level] for hog, level in pairs])

    def predict(self, levels: Sequence[Any]) -> Any:
        features = self.features(levels)
        return [forest.predict(features) for forest in self.forests]

    def leaves(self, levels: Sequence[Any]) -> Any:
        """The least that it could do: no checks, no job queue and no votes."""
        features = self.features(levels)
        return [tree.tree_.apply(features) for forest in self.forests for tree in forest]


def milliseconds(call: Callable[[], object]) -> float:
    """Processor time: the median of 9 runs of 10 calls."""
    call()
    return 100 * float(np.median(timeit.repeat(call, timer=time.process_time, number=10, repeat=9)))


def main(windows: str, trees: str, depth: str, *counts: str) -> None:
    cv2.setNumThreads(1)
    *levels, classes = np.load(windows).values()
    peer = Peer(levels, classes, int(trees), int(depth))
    calls = {"predict": peer.predict, "bare trees": peer.leaves}
    for count in map(int, counts):
        some = [level[:count] for level in levels]
        print(json.dumps({name: milliseconds(partial(call, some)) for name, call in calls.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
