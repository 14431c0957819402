import json

import cv2
import needs
import numpy as np
import pytest
import scipy.io

from posefab.errors import Refused
from posefab.model_zoo.batches import Batches
from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.people import LSP_BODY, Body, Person, at_training_scale, cutout
from posefab.runtime.joints import find


def edited(coco_file, change, encoding="utf-8"):
    document = json.loads(coco_file.read_text())
    change(document)
    path = coco_file.with_name("edited.json")
    path.write_text(json.dumps(document), encoding)
    return path


def lsp_folder(folder, table, pictures=2):
    (folder / "images").mkdir()
    for i in range(pictures):
        cv2.imwrite(str(folder / "images" / f"im{i}.JPG"), np.zeros((8, 8, 3), np.uint8))
    (folder / "images" / "._im0.jpg").write_text("left by a Mac")
    scipy.io.savemat(folder / "joints.mat", {"joints": table})
    return folder


def test_lsp_is_split_as_published_and_validation_lies_in_the_training_half():
    def span(split):
        people = read_dataset(needs.data("lsp"), split).people
        return people[0].path.stem, people[-1].path.stem, len(people)

    assert span("test") == ("im1001", "im2000", 1000)
    assert span("train") == ("im0001", "im1000", 1000)
    assert span("validation") == ("im0801", "im1000", 200)


def test_lsp_is_shown_at_its_own_scale_and_coco_people_are_cut_out(coco_file):
    lsp = read_dataset(needs.data("lsp"), "validation")
    picture, joints = next(lsp.views())
    assert picture.shape == cv2.imread(str(lsp.people[0].path)).shape
    assert np.array_equal(joints, lsp.people[0].joints)
    assert max(max(picture.shape) for picture, _ in read_dataset(coco_file).views()) <= 192


def test_the_two_matlab_layouts_read_their_flags_in_opposite_ways(tmp_path):
    table = np.ones((14, 3, 2)) * [[11], [21], [1]]
    table[3, 2] = 0
    for name, layout in [("extended", table), ("plain", table.transpose(1, 0, 2))]:
        (tmp_path / name).mkdir()
        joints = read_dataset(lsp_folder(tmp_path / name, layout)).people[1].joints
        assert joints[0].tolist() == [10, 20]
        assert np.isnan(joints[3]).all() == (name == "extended")


def test_bad_lsp_folders_are_refused(tmp_path):
    with pytest.raises(Refused, match="is not a data set"):
        read_dataset(tmp_path)
    with pytest.raises(Refused, match="labels for 2 people but 3 pictures"):
        read_dataset(lsp_folder(tmp_path, np.ones((3, 14, 2)), pictures=3))
    (tmp_path / "joints.mat").write_bytes(b"cut short")
    with pytest.raises(Refused, match="cannot be read"):
        read_dataset(tmp_path)


def test_real_coco_labels_with_lsp_names_get_its_tree():
    dataset = read_dataset(needs.data("kth_football") / "test.json")
    assert (dataset.body, len(dataset.people)) == (LSP_BODY, 1005)


def test_a_tree_comes_from_the_files_links_or_else_from_the_shortest_limbs(coco_file):
    # The left arm reaches past the head, so its wrist is nearer the neck than its shoulder.
    assert read_dataset(coco_file).body.parents == (2, 2, -1, 2, 3)
    star = [[1, 2], [1, 3], [1, 4], [1, 5]]
    linked = edited(coco_file, lambda document: document["categories"][0].update(skeleton=star))
    assert read_dataset(linked).body.parents == (-1, 0, 0, 0, 0)


@pytest.mark.parametrize("number", [str, float])
def test_numbers_may_be_text_or_have_a_point_and_links_may_be_names(coco_file, number):
    def change(document):
        links = [[number(1), number(2)], ["LWrist", "Neck"], [1, 4], [1, 5]]
        document["categories"][0].update(skeleton=links)
        for entry in document["annotations"]:
            entry.update(image_id=number(entry["image_id"]), category_id=number(1))
            entry.update(iscrowd=number(0), keypoints=list(map(number, entry["keypoints"])))

    read, plain = read_dataset(edited(coco_file, change)), read_dataset(coco_file)
    assert read.body.parents == (-1, 0, 0, 0, 0)
    assert np.array_equal(*([person.joints for person in d.people] for d in (read, plain)))


def test_an_accent_is_the_same_however_it_is_stored(coco_file):
    def change(document):
        document["categories"][0]["keypoints"][2] = " Te\u0302te"

    assert read_dataset(edited(coco_file, change)).body.joints[2] == "T\xeate"


def test_a_slip_in_the_json_is_named_with_its_line(tmp_path):
    (tmp_path / "labels.json").write_text('{\n"images": [],\n// none yet\n}')
    with pytest.raises(Refused, match=r"not valid JSON .*line 3"):
        read_dataset(tmp_path / "labels.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_crowds_and_unlabelled_joints_are_left_out(coco_file, encoding):
    def change(document):
        document["annotations"][0]["iscrowd"] = 1
        document["annotations"][1]["keypoints"] = [0] * 15
        document["annotations"][2]["keypoints"][2:6:3] = [0, 1]

    people = read_dataset(edited(coco_file, change, encoding)).people
    assert [person.path.name for person in people] == [f"{i}.png" for i in range(2, 10)]
    assert np.isnan(people[0].joints[:, 0]).tolist() == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.pop("images"), "no entry 'images'"),
        (lambda d: d["annotations"][3]["keypoints"].pop(), "annotation 3 has 14 values, not 15"),
        (lambda d: d["annotations"][3].update(image_id=77), "image 77, which is not listed"),
        (lambda d: d["images"][1].update(id=0), r"0\.png and 1\.png have the same id"),
        (lambda d: d["images"][0].update(width=720), "is 360x288, but was labelled at 720x288"),
        (lambda d: d["annotations"][2].update(keypoints=["n/a"] * 15), "annotation 2: .*'n/a'"),
        (lambda d: [a.update(keypoints=[0.5, 0.4, 2] * 5) for a in d["annotations"]], "pixels"),
        (lambda d: d["categories"][0].update(skeleton=[[1, -2]]), r"link \[1, -2\] is not"),
        (lambda d: d["categories"][0].update(skeleton=[[0, 5]]), "from 0 to 5"),
        (lambda d: d["annotations"].clear(), "holds nobody"),
        (lambda d: d["images"][4].update(file_name="gone.png"), r"missing, such as gone\.png"),
        (lambda d: d["categories"][0].pop("keypoints"), "0 categories with keypoints"),
        (lambda d: d["categories"][0]["keypoints"].append("neck"), "a name of its own"),
    ],
)
def test_bad_coco_files_are_refused(coco_file, change, words):
    with pytest.raises(Refused, match=words):
        read_dataset(edited(coco_file, change))


def test_joints_are_matched_and_mirrored_by_what_their_names_say():
    names = ("LShoulder", "shoulder right", "Neck", "r-hip", "LEFT_HIP", "leftEar")
    assert find(names, LSP_BODY.joints) == [9, 8, 12, 2, 3, -1]
    assert Body(names, ()).mirrored == [1, 0, 2, 4, 3, 5]


def test_scale_follows_the_limbs_and_not_the_box(coco_file):
    dataset = read_dataset(coco_file)
    whole = dataset.people[0]
    half = np.where(np.arange(5)[:, None] < 2, np.nan, whole.joints)
    people = [*dataset.people, Person(whole.path, 4 * whole.joints), Person(whole.path, half)]
    scales = [person.scale for person in at_training_scale(people, dataset.body)]
    assert [scales[-2], scales[-1]] == pytest.approx([scales[0] / 4, scales[0]], rel=0.02)


def test_labels_follow_the_pixels_through_every_augmentation(tmp_path):
    """Red marks the left joint and blue the right, so a mirrored crop must swap their names."""
    joints = np.array([[200.0, 150], [260, 150], [230, 230]])
    picture = np.zeros((400, 500, 3), np.uint8)
    for point, colour in zip(joints.astype(int), 255 * np.eye(3)[[2, 0, 1]], strict=True):
        cv2.circle(picture, point, 12, colour, -1)
    cv2.imwrite(str(tmp_path / "dots.png"), picture)
    person = Person(tmp_path / "dots.png", joints, 0.5)
    batch = Batches(Body(("left", "right", "foot"), (2, 2, -1)), [[person]], [], 0).draw(0, 40)
    swapped = []
    for crop, cells in zip(batch.pixels.numpy(), batch.cells.numpy(), strict=True):
        left, right, foot = points = (cells + 0.5) * 4 - 0.5
        assert np.linalg.det([right - left, foot - left]) > 0
        background = np.median(crop[:, 60:120, 60:120], axis=(1, 2))
        seen = [crop[:, y, x] - background for x, y in points.round().astype(int)]
        assert np.abs(seen).max(1).min() > 15
        swapped.append(seen[0][2] > seen[1][2])
    assert 10 < sum(swapped) < 30

    part, moved = cutout(person, 60)
    rows, columns = np.nonzero(part[..., 1] > 127)
    assert [columns.mean(), rows.mean()] == pytest.approx(moved[2], abs=0.2)
