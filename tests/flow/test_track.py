"""The shipped tracker on drawn walkers, with planted occlusions, crossings and exits."""

import json
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby, islice

import cv2
import guides
import needs
import numpy as np
import pytest
from commands import posefab
from walkers import BLACK, BLUE, FPS, Walker, field, film, save

from posefab.bench.tracking import outcome, pets_boxes
from posefab.flow.compile import compile_model
from posefab.flow.networks import open_running
from posefab.runtime.legs import DeviceLegs, check_tracks
from posefab.runtime.live import Live
from posefab.runtime.sources import open_source
from posefab.runtime.tracker import Tracker
from posefab.runtime.tracker.tally import Tally

PAIR = Walker(60, 90, speed=(3, 0.2)), Walker(400, 190, 110, (-4, 0), cadence=160, shirt=BLUE)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return compile_model("label-grid", "pynq-z2", tmp_path_factory.mktemp("track") / "B")


@pytest.fixture(scope="module")
def legs(bundle):
    with open_running(bundle, "cpu", check_tracks) as running:
        yield DeviceLegs(bundle.manifest, running.device)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return save(tmp_path_factory.mktemp("clip") / "clip.mp4", film(PAIR, 80))


def follow(legs, boxes, pictures):
    """Each player's reports, with None for a frame in which they are lost."""
    tracker = Tracker(legs, boxes)
    frames = [{p.id: p for p in tracker(x, n / FPS)} for n, x in enumerate(pictures)]
    return [[frame.get(number) for frame in frames] for number in range(len(boxes))]


def states(track):
    return [state for state, _ in groupby(player.state if player else "lost" for player in track)]


def misses(track, walker):
    """In heights, where the player is said to be seen."""
    seen = [(n, p) for n, p in enumerate(track) if p and p.state == "tracked"]
    return np.array([np.hypot(*(p.pelvis - walker.pelvis(n))) / walker.size(n) for n, p in seen])


def boxes(*walkers, frame=0):
    texts = (",".join(f"{number:.0f}" for number in walker.box(frame)) for walker in walkers)
    return [word for text in texts for word in ("--box", text)]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("height", [45, 130, 400])
def test_pelvis_and_feet_from_a_loose_box_at_any_size(legs, height):
    walker = Walker(0.5 * height, 0.7 * height, height, (height / 30, 0))
    x, y, width, _ = walker.box()
    loose = x + 0.02 * height, y - 0.13 * height, 1.3 * width, 1.2 * height
    ground = field(3 * height, 3 * height // 2)
    (track,) = follow(legs, [loose], film([walker], 40, ground))
    assert states(track) == ["tracked"]
    assert misses(track, walker).mean() < 0.06
    found = [[p.joints["left_foot"], p.joints["right_foot"]] for p in track]
    feet = [sorted(leg[2].tolist() for _, leg in walker.limbs(n)) for n in range(40)]
    true = np.array(feet) * height + walker.pelvis(np.arange(40)[:, None])[:, None]
    assert np.linalg.norm(found - true, axis=2).mean() < 0.09 * height


@pytest.mark.parametrize("growth", [0.008, -0.008])
def test_the_scale_follows(legs, growth):
    walker = Walker(80, 135, 100, growth=growth)
    (track,) = follow(legs, [walker.box()], film([walker], 90))
    assert states(track) == ["tracked"]
    assert track[-1].height == pytest.approx(walker.size(89), rel=0.15)


def test_a_hidden_player_coasts_and_is_found_again(legs):
    walker = Walker(60, 130)
    (track,) = follow(legs, [walker.box()], film([walker], 90, walls=[(160, 240)]))
    assert states(track) == ["tracked", "hidden", "tracked"]
    assert {player.state for player in track[40:54]} == {"hidden"}
    assert track[47].pelvis == pytest.approx(walker.pelvis(47), abs=0.3 * walker.height)
    assert misses(track, walker).max() < 0.2


def test_a_player_who_stays_hidden_is_lost_and_no_stranger_is_taken(legs):
    walker = Walker(60, 130, speed=(2, 0))
    stranger = Walker(440, 135, speed=(-3, 0), shirt=BLUE, shorts=BLACK)
    pictures = (next(film([replace(stranger, x=440 - 3 * n)], 1)) for n in range(20, 100))
    (track,) = follow(legs, [walker.box()], [*film([walker, stranger], 20), *pictures])
    assert states(track) == ["tracked", "hidden", "lost"]
    assert track[20].state == "hidden"


@pytest.mark.parametrize("speed", [(5, 0), (-8, 0), (1, 4), (1, -4)])
def test_a_player_who_leaves_is_lost(legs, speed):
    walker = Walker(300, 130, speed=speed)
    (track,) = follow(legs, [walker.box()], film([walker], 110))
    assert (states(track)[0], states(track)[-1]) == ("tracked", "lost")
    assert misses(track, walker).max() < 0.3


@pytest.mark.parametrize("shirt", [BLUE, Walker.shirt], ids=["opponents", "team-mates"])
def test_players_who_cross_keep_their_ids(legs, shirt):
    pair = Walker(120, 130), Walker(320, 136, speed=(-3, 0), cadence=135, shirt=shirt)
    tracks = follow(legs, [walker.box() for walker in pair], film(pair, 70))
    for track, walker in zip(tracks, pair, strict=True):
        assert track[-1].state == "tracked"
        assert misses(track, walker).max() < 0.2


def test_a_player_who_vanishes_is_not_taken_for_one_in_like_clothes(legs):
    walker = Walker(100, 130, speed=(2, 0), shirt=(8, 8, 10), shorts=(8, 8, 10))
    other = replace(walker, x=132, shirt=(36, 22, 16), shorts=(20, 26, 44), cadence=135)
    pictures = [*film([walker, other], 30), *list(film([other], 110))[30:]]
    (track,) = follow(legs, [walker.box()], pictures)
    assert (states(track[:30]), states(track[30:])) == (["tracked"], ["hidden", "lost"])


def test_a_player_who_walks_into_shade_is_kept(legs):
    walker = Walker(60, 130)
    light = np.interp(np.arange(480), (150, 250), (1, 0.6))[:, None]
    pictures = ((light * x).astype(np.uint8) for x in film([walker], 120))
    assert states(*follow(legs, [walker.box()], pictures)) == ["tracked"]


def test_two_boxes_on_one_player_give_one(legs):
    x, y, width, height = PAIR[0].box()
    tracks = follow(legs, [(x, y, width, height), (x + 2, y, width, height)], film(PAIR[:1], 80))
    assert sorted(states(track)[-1] for track in tracks) == ["lost", "tracked"]


def test_a_shaking_camera(legs):
    walker, shifts = Walker(80, 130), np.random.default_rng(0).integers(-6, 7, (50, 2))
    shifts[0] = 0
    pictures = (np.roll(x, s, (1, 0)) for x, s in zip(film([walker], 50), shifts, strict=True))
    (track,) = follow(legs, [walker.box()], pictures)
    assert states(track) == ["tracked"]
    still = [replace(p, pelvis=p.pelvis - s) for p, s in zip(track, shifts, strict=True)]
    assert misses(still, walker).mean() < 0.07


def test_boxes_on_empty_ground_are_lost_and_never_seen(legs):
    empty = [(x, y, 36, 90) for x in (20, 200, 400) for y in (0, 95, 180)]
    for ground in (field(), np.zeros((270, 480, 3), np.uint8)):
        for track in follow(legs, empty, film([], 45, ground)):
            assert states(track) in (["lost"], ["hidden", "lost"])


def test_a_dark_player_is_not_seen_in_black_frames(legs):
    walker = Walker(60, 130, speed=(1, 0), shirt=(5, 5, 5), shorts=(5, 5, 5))
    pictures = list(film([walker], 20))
    (track,) = follow(legs, [walker.box()], [*pictures, *[0 * pictures[0]] * 70])
    assert (states(track[:20]), states(track[20:])) == (["tracked"], ["hidden", "lost"])


def test_a_cut_loses_the_player_though_a_double_stands_there(legs):
    walker = Walker(60, 130)
    first, second = (list(film([walker], 50, field(seed=seed))) for seed in (0, 1))
    (track,) = follow(legs, [walker.box()], [*first[:25], *second[25:]])
    assert (states(track[:25]), states(track[25:33])) == (["tracked"], ["hidden", "lost"])


def test_a_jump_in_time_loses_the_team(legs):
    team = [Walker(50 + 110 * n, 60 + 45 * n, speed=(1, 0)) for n in range(4)]
    later = [replace(walker, x=walker.x + 60) for walker in team]
    for track in follow(legs, [w.box() for w in team], [*film(team, 20), *film(later, 5)]):
        assert (states(track[:20]), states(track[20:])) == (["tracked"], ["lost"])


@pytest.mark.parametrize(
    ("spoil", "frames"),
    [
        (lambda x: cv2.convertScaleAbs(x, alpha=1.3, beta=10), 30),
        (lambda x: x[::-1].copy(), 3),
        (lambda x: 0 * x, 15),
        (lambda x: cv2.rectangle(x, (90, 0), (230, 270), (128, 128, 128), -1), 15),
    ],
    ids=["exposure", "glitch", "blackout", "caption"],
)
def test_what_is_no_cut(legs, spoil, frames):
    walker = Walker(60, 130)
    pictures = list(film([walker], 60))
    pictures[20 : 20 + frames] = map(spoil, pictures[20 : 20 + frames])
    (track,) = follow(legs, [walker.box()], pictures)
    assert states(track)[-1] == "tracked"
    assert misses(track, walker).max() < 0.2


@pytest.mark.parametrize("change", ["flash", "lamps"])
def test_a_sudden_change_of_light_on_a_real_scene_is_no_cut(legs, change):
    video = open_source(needs.data("pets09_s2l1") / "vtest.avi")
    pictures = [frame.data for _, frame in zip(range(20), video, strict=False)]
    if change == "flash":
        pictures[8] = cv2.convertScaleAbs(pictures[8], alpha=2, beta=40)
    else:
        light = np.linspace(0.6, 1, pictures[0].shape[1])[:, None]
        pictures[8:] = [(picture * light).astype(np.uint8) for picture in pictures[8:]]
    (track,) = follow(legs, [(258, 219, 33, 89)], pictures)
    assert states(track)[-1] != "lost"


def test_a_sudden_pan_is_no_cut(legs):
    walker = Walker(300, 130, speed=(10, 0), cadence=200)
    lefts = [14 * max(0, n - 15) for n in range(50)]
    wide = film([walker], 50, field(1000))
    pictures = (x[:, left : left + 480] for x, left in zip(wide, lefts, strict=True))
    assert states(*follow(legs, [walker.box()], pictures)) == ["tracked"]


def test_real_pedestrians(legs):
    video = open_source(needs.data("pets09_s2l1") / "vtest.avi")
    tracker = Tracker(legs, [(258, 219, 33, 89), (633, 242, 42, 81)])
    for _, frame in zip(range(16), video, strict=False):
        players = {player.id: player.pelvis for player in tracker(frame.data, frame.time)}
    assert players[0] == pytest.approx((360, 240), abs=12)
    assert players[1] == pytest.approx((509, 278), abs=12)


def test_three_in_dark_coats_who_meet_are_seldom_seen_in_the_wrong_place(legs):
    video, labels = open_source(needs.data("pets09_s2l1") / "vtest.avi"), pets_boxes()[:100]
    people, found = list(labels[0]), Counter()
    tracker = Tracker(legs, list(labels[0].values()))
    for truth, frame in zip(labels, video, strict=False):
        found.update(outcome(p, truth[people[p.id]]) for p in tracker(frame.data, frame.time))
    assert found["far and tracked"] < 0.05 * 300
    assert found["near and tracked"] > 0.55 * 300


def test_a_box_on_a_cabinet_that_looks_like_a_person_is_lost(legs):
    video, tracker = (
        open_source(needs.data("pets09_s2l1") / "vtest.avi"),
        Tracker(legs, [(590, 35, 40, 80)]),
    )
    found = [tracker(frame.data, frame.time) for frame in islice(video, 100, 145)]
    assert states(next(iter(players), None) for players in found) == ["tracked", "hidden", "lost"]


def test_a_track_does_not_settle_on_a_post_of_the_players_colour(legs):
    walker, ground = Walker(100, 130, speed=(2, 0), shirt=BLACK, shorts=BLACK), field()
    ground[88:176, 152:168] = BLACK
    (track,) = follow(legs, [walker.box()], [*film([walker], 30, ground), *[ground] * 80])
    assert (states(track[:25]), states(track[38:])) == (["tracked"], ["hidden", "lost"])


def test_a_player_who_stops_and_stands_stock_still_is_kept(legs):
    pictures = list(film(PAIR[:1], 26))
    assert states(*follow(legs, [PAIR[0].box()], pictures + pictures[-1:] * 110)) == ["tracked"]


def test_the_guide(clip, tmp_path):
    (tmp_path / "match.mp4").write_bytes(clip.read_bytes())
    guides.follow("tracking.md", tmp_path)
    assert [len(line["poses"]) for line in lines(tmp_path / "tracks.jsonl")] == [2] * 80
    drawn, plain = (list(open_source(path)) for path in (tmp_path / "tracks.mp4", clip))
    change = cv2.absdiff(drawn[40].data, plain[40].data).max(axis=2) > 80
    x, y = PAIR[0].pelvis(40).astype(int)
    assert len(drawn) == 80
    assert change[y : y + 45, x - 25 : x + 25].sum() > 30
    assert not change[:, 300:].any()


def test_the_lines_and_the_summary(bundle, clip, tmp_path):
    out, empty = tmp_path / "out.jsonl", ["--box", "400,5,36,90"]
    given = [*boxes(*PAIR, frame=5), *empty, "--start", 5, "--frames", 70, "-o", out]
    done = posefab("track", clip, *given, "--model", bundle.path, "--device", "cpu", "--json").json
    assert [line["frame"] for line in lines(out)] == list(range(5, 75))
    last = lines(out)[-1]
    assert (last["source"], last["time"], last["lost"]) == ("clip.mp4", 2.96, [2])
    for pose in last["poses"]:
        assert list(pose["joints"]) == ["left_knee", "right_knee", "left_foot", "right_foot"]
        assert pose["pelvis"] == pytest.approx(PAIR[pose["id"]].pelvis(74), abs=8)
    *walking, nobody = done["players"]
    assert (done["frames"], done["device"]) == (70, "cpu")
    assert [p["cadence"] for p in walking] == pytest.approx([120, 160], rel=0.04)
    assert [p["steps"] for p in walking] == pytest.approx([5.6, 7.5], abs=1)
    assert (nobody["seen"], nobody["steps"], nobody["cadence"]) == (0, None, None)


def test_a_folder_has_a_cadence_only_with_a_frame_rate(bundle, tmp_path):
    (tmp_path / "frames").mkdir()
    for n, picture in enumerate(film(PAIR[:1], 45)):
        cv2.imwrite(str(tmp_path / "frames" / f"{n}.jpg"), picture[..., ::-1])
    given = "track", tmp_path / "frames", *boxes(PAIR[0]), "-o", tmp_path / "out.jsonl"
    given += "--model", bundle.path, "--device", "cpu"
    assert "on cpu (the integer reference). The pictures have no frame rate" in posefab(*given).out
    (player,) = posefab(*given, "--fps", 30, "--json").json["players"]
    assert player["cadence"] == pytest.approx(144, rel=0.05)


def test_a_live_source_is_tracked_until_it_is_interrupted(bundle, tmp_path, monkeypatch):
    class Camera:
        def __init__(self):
            self.pictures = film([replace(PAIR[0], speed=(0, 0))], 10**6)

        def read(self):
            time.sleep(0.005)
            return True, np.ascontiguousarray(next(self.pictures)[..., ::-1])

    def interrupting(self, frame, when, players):
        if len(seen) == 5:
            raise KeyboardInterrupt
        seen.append(frame)

    seen, camera = [], Live("camera 0", lambda: nullcontext(Camera()), FPS)
    monkeypatch.setattr("posefab.flow.track.open_source", lambda _: camera)
    monkeypatch.setattr(Tally, "add", interrupting)
    given = *boxes(PAIR[0]), "--model", bundle.path, "--device", "cpu", "--start", 3
    assert posefab("track", 0, *given, "-o", tmp_path / "o.jsonl", "--json").json["frames"] == 5
    assert [(line["frame"], line["lost"]) for line in lines(tmp_path / "o.jsonl")] == [
        (frame, []) for frame in seen
    ]
    assert seen[0] >= 3


def test_the_virtual_board_writes_the_same_file(bundle, clip, tmp_path):
    needs.tool("g++")
    for device in ("cpu", "virtual"):
        given = *boxes(*PAIR), "--frames", 2, "--model", bundle.path, "--device", device
        posefab("track", clip, *given, "-o", tmp_path / f"{device}.jsonl")
    assert len(lines(tmp_path / "cpu.jsonl")[1]["poses"]) == 2
    assert (tmp_path / "cpu.jsonl").read_bytes() == (tmp_path / "virtual.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("--box 500,20,30,80", "The box 500,20,30,80 is outside the 480x270 frame."),
        ("--box -90,-90,30,80", "is outside"),
        ("--box 470,20,30,80", "half or more outside"),
        ("--box 10,20,30", "is not like 120,40,35,90"),
        ("--box 10,20,-30,80", "no proper size"),
        ("--box nan,20,30,80", "no proper size"),
        ("--box 0.1,0.2,0.1,0.4", "under 16 pixels high"),
        ("--box 200,20,230,100", "too wide for an upright player"),
        ("--box 10,20,30,80 --box 10,20,30,80", "given twice"),
        ("--box 10,20,30,80 --start 80", "There is no frame 80: the source has 80 frame(s)."),
        ("--box 10,20,30,80 --start 9000", "There is no frame 9000"),
        ("--box 10,20,30,80 --start -1", "There is no frame -1"),
        ("--box 10,20,30,80 --frames 0", "0 frames cannot be tracked"),
        ("--box 10,20,30,80 -o out.csv", "does not end in .jsonl"),
        ("--box 10,20,30,80 --render CLIP", "is an input of this run"),
        ("--box 10,20,30,80 --model label-grid --device virtual", "is not a bundle"),
        ("", "--box"),
    ],
)
def test_refusals_lose_nothing(bundle, clip, tmp_path, given, words):
    out = tmp_path / "out.jsonl"
    out.write_text("earlier")
    usual = "-o", out, "--model", bundle.path, "--device", "cpu"
    assert (
        words
        in posefab("track", clip, *usual, *given.replace("CLIP", str(clip)).split(), status=2).err
    )
    assert (out.read_text(), list(tmp_path.iterdir())) == ("earlier", [out])


def test_a_bundle_wants_a_board_by_default(bundle, clip, tmp_path):
    given = *boxes(*PAIR), "--model", bundle.path, "-o", tmp_path / "out.jsonl"
    assert "--device" in posefab("track", clip, *given, status=2).err
