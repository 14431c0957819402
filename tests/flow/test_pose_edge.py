"""The shipped network, at full size, from its checkpoint to poses."""

import json
import re
import shutil
import subprocess

import cv2
import needs
import numpy as np
import pytest
from commands import posefab

from posefab.boards.board import load_board
from posefab.compile.graph_file import load_graph
from posefab.compile.planner import make_plan
from posefab.model_zoo.datasets import read_dataset
from posefab.rtl.backend import RtlBackend
from posefab.runtime.bundle import open_bundle


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("pose-edge") / "B"
    posefab("compile", "pose-edge", "--board", "pynq-z2", "--frame", "720x576", "-o", path)
    return open_bundle(path)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_it_fits_a_pynq_z2_at_the_cameras_rate(bundle):
    plan = bundle.plan()
    assert plan["fps"] >= 50 and plan["clock_mhz"] == 100
    assert plan["resources"]["lut"] <= 0.7 * 53_200 and plan["resources"]["bram18"] <= 0.9 * 280
    assert plan["resources"]["dsp"] <= 220
    planned, default = (
        sum(fifo[depth] * fifo["width"] for fifo in plan["fifos"])
        for depth in ("depth", "frame_depth")
    )
    assert planned < default / 10


def test_in_verilog_it_takes_a_pixel_a_cycle_and_spares_block_ram(bundle):
    plan = make_plan(load_graph(bundle.path), load_board("pynq-z2"), RtlBackend())
    assert plan.cycles < 1.001 * 720 * 576 and plan.resources.bram18 <= 250


def test_it_verifies_and_gives_equal_poses_on_real_pictures(bundle, tmp_path):
    needs.tool("g++")
    assert posefab("verify", bundle.path, "--json").json["passed"]
    for name in ("im0003.jpg", "im0900.jpg"):
        shutil.copy(needs.data("lsp") / "images" / name, tmp_path)
    for device in ("cpu", "virtual"):
        out = tmp_path / "out" / f"{device}.jsonl"
        posefab("run", bundle.path, tmp_path, "--device", device, "--threshold", "-inf", "-o", out)
    found = lines(tmp_path / "out/cpu.jsonl")
    assert found == lines(tmp_path / "out/virtual.jsonl") and all(f["poses"] for f in found)


def test_the_integer_model_keeps_its_accuracy(bundle):
    result = posefab("eval", bundle.path, needs.data("lsp"), "--json").json
    assert result["integer"]["people"] == 1000
    assert result["pck"] >= 79 and result["float_pck"] - result["pck"] <= 1


@pytest.mark.parametrize("options", [[], ["--frame", "650x490"]])
def test_joints_come_back_in_the_sources_own_pixels(bundle, options, tmp_path):
    path = bundle.path
    if options:
        path = tmp_path / "b"
        posefab("compile", "pose-edge", "--board", "zcu104", *options, "-o", path)
    people = read_dataset(needs.data("lsp"), "validation").people[:60]
    for person in people:
        shutil.copy(person.path, tmp_path)
    out = tmp_path / "out" / "a.jsonl"
    posefab("run", path, tmp_path, "--device", "cpu", "--threshold=-inf", "-o", out)
    found = np.array([list(line["poses"][0]["joints"].values()) for line in lines(out)])
    errors = found - [person.joints for person in people]
    # A cell is about 4 of these pixels, so an origin that is half a cell off would show.
    assert np.abs(np.median(errors, axis=(0, 1))).max() < 1
    assert np.median(np.linalg.norm(errors, axis=2)) < 5


def test_a_wide_camera_fits_too_and_ruinous_widths_fail(tmp_path):
    compiling = "compile", "pose-edge", "--board", "pynq-z2", "-o", tmp_path / "b"
    narrow = "--weight-bits", 4, "--activation-bits", 4, "--max-error", 0.05
    assert "the limit is 5%" in posefab(*compiling, *narrow, status=1).err
    assert posefab(*compiling, "--frame", "1920x1080", "--json").json["fps"] > 25


def test_the_c_header_gives_the_pose_that_run_does(bundle, tmp_path):
    (tmp_path / "pose.cpp").write_text(
        r"""#include <cstdio>
        #include "posefab.h"
        int main() {
            static uint8_t packet[POSEFAB_OUTPUT_PACKET_BYTES];
            if (!fread(packet, sizeof packet, 1, stdin)) return 1;
            const double score = posefab_score(packet, 0);
            printf("%d %f\n", score >= POSEFAB_THRESHOLD, score);
            for (int j = 0; j < POSEFAB_JOINTS; j++)
                printf("%s %g %g\n", posefab_joint_names[j], posefab_joint(packet, 0, j, 0),
                       posefab_joint(packet, 0, j, 1));
        }"""
    )
    command = [needs.tool("g++"), "-Wall", "-Werror", "-I", bundle.path, "pose.cpp"]
    subprocess.run(command, cwd=tmp_path, check=True)
    vector = bundle.vectors()[0]
    packet = bundle.manifest.outputs.pack(vector.outputs).tobytes()
    said = subprocess.check_output(tmp_path / "a.out", input=packet).decode()
    cv2.imwrite(str(tmp_path / "a.png"), vector.inputs[0][..., ::-1])
    posefab("run", bundle.path, tmp_path / "a.png", "--device", "cpu", "-o", tmp_path / "a.jsonl")
    pose = lines(tmp_path / "a.jsonl")[0]["poses"][0]
    assert [float(word) for word in said.split()[:2]] == pytest.approx([1, pose["score"]], abs=0.01)
    joints = re.findall(r"([a-z_]+) (\S+) (\S+)", said)
    assert {name: [float(x), float(y)] for name, x, y in joints} == pose["joints"]


def test_two_people_in_a_frame_give_two_poses_and_one_gives_one(bundle, tmp_path):
    views = read_dataset(needs.data("lsp"), "validation").views()
    slim = [picture for picture, _ in views if picture.shape[0] <= 192 and picture.shape[1] <= 120]
    for number, count in enumerate([1, 2] * 20):
        frame = np.zeros((192, 240, 3), np.uint8)
        for side, picture in enumerate(slim[2 * number :][:count]):
            frame[: len(picture), 120 * side :][:, : picture.shape[1]] = picture
        cv2.imwrite(str(tmp_path / f"{number:02}.png"), frame[..., ::-1])
    posefab("run", bundle.path, tmp_path, "--device", "cpu", "-o", tmp_path / "out/a.jsonl")
    sides = [
        sorted(pose["joints"]["neck"][0] >= 120 for pose in line["poses"])
        for line in lines(tmp_path / "out/a.jsonl")
    ]
    assert sides[::2].count([False]) >= 19 and sides[1::2].count([False, True]) >= 18
