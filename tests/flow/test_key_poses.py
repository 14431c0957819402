"""What `posefab key-poses` says of its result. test_strokes.py trains with it."""

from posefab.flow.key_poses import Learned


def test_classifiers_that_miss_their_own_frames_are_called_poor():
    listed = {"entry": 5, "push": 5}
    assert "do not rely" in str(Learned("k.npz", listed, {"entry": 4, "push": 0}))
    assert "do not rely" not in str(Learned("k.npz", listed, {"entry": 5, "push": 4}))
