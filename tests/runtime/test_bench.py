"""`bench` and `bench --compare`."""

import json
import platform
import time

import numpy as np
import pytest
from PIL import Image

from posefab.errors import Failed, Refused
from posefab.flow.cli import main
from posefab.flow.compare import compare
from posefab.flow.timing import bench
from posefab.runtime.decoding import Decoder
from posefab.runtime.pictures import read_picture
from posefab.runtime.stream import Packet

HWMON = "sys/class/hwmon"


def slowed(function, seconds):
    return lambda *arguments, **options: time.sleep(seconds) or function(*arguments, **options)


def test_bench_times_the_frames_after_the_warm_up(on, doubler):
    result = bench(on(doubler, lambda n: time.sleep(0.5 if n == 0 else 0.01)), "cpu", frames=9)
    assert (result.evidence, result.frames, result.cycles) == ("measured", 9, None)
    assert 10 <= result.latency_ms.p50 <= result.latency_ms.max < 500
    assert 1000 / result.latency_ms.max <= result.fps <= 100


def test_bench_gives_the_planners_estimate_for_the_virtual_board(on, doubler):
    result = bench(on(doubler), "virtual")
    assert (result.fps, result.evidence, result.latency_ms) == (80, "estimated", None)
    assert "1,250,000 cycles a frame on kv260 at an assumed 100 MHz" in str(result)


@pytest.mark.parametrize("device", ["cpu", "virtual"])
def test_bench_fails_on_one_wrong_bit(on, doubler, device):
    bundle, compute = on(doubler), doubler.run

    def flip(inputs):
        outputs = compute(inputs)
        outputs[0][2, 4, 1] ^= 1
        return outputs

    doubler.run = flip
    with pytest.raises(Failed, match="'file' differs from test vector 0 in 1 of 30"):
        bench(bundle, device)


def test_each_stage_is_charged_with_its_own_time(built, dots, dotted, tmp_path, monkeypatch):
    bundle, core = built(dots)
    Image.fromarray(dotted(128, 96)[0]).save(tmp_path / "a.png")
    pack = Packet.pack_frames  # the core packs too, but only what is counted
    monkeypatch.setattr("posefab.runtime.pictures.read_picture", slowed(read_picture, 0.01))
    monkeypatch.setattr(
        Packet, "pack_frames", lambda p, *a: slowed(pack, 0.04 * (not p.counted))(p, *a)
    )
    core.exchange = slowed(core.exchange, 0.08)
    monkeypatch.setattr(Decoder, "__call__", slowed(Decoder.__call__, 0.12))
    result = bench(bundle, frames=2, warmup=0, source=tmp_path / "a.png")
    for stage, least in {"capture": 10, "dma": 40, "fabric": 80, "decoding": 120}.items():
        assert least <= getattr(result.split_ms, stage) < least + 200
    parts = result.split_ms.dma + result.split_ms.fabric + result.split_ms.decoding
    assert parts == pytest.approx(result.latency_ms.p50)  # of two frames, which is their mean
    assert (result.frames, result.clock_mhz) == (2, pytest.approx(100, rel=1e-4))


def test_power_and_energy_come_from_every_sensor_that_answers(built, doubler, system):
    for number, chip, microwatts in ((0, "ina260_u14", 3_500_000), (1, "ina226", 250_000)):
        system(f"{HWMON}/hwmon{number}/name", f"{chip}\n")
        system(f"{HWMON}/hwmon{number}/power1_input", f"{microwatts}\n")
    system(f"{HWMON}/hwmon2/name", "ina226\n")
    system(f"{HWMON}/hwmon2/power1_input", "500000\n")
    system(f"{HWMON}/hwmon2/power2_input", "1000000\n")
    system(f"{HWMON}/hwmon2/power2_label", "pout1\n")
    system(f"{HWMON}/hwmon2/power3_input", "")
    system(f"{HWMON}/hwmon3/temp1_input", "40000\n")
    result = bench(built(doubler)[0], frames=5)
    assert {name: power.watts for name, power in result.power.items()} == {
        "ina260_u14 power1": 3.5,
        "ina226 power1 (hwmon1)": 0.25,
        "ina226 power1 (hwmon2)": 0.5,
        "ina226 pout1": 1,
    }
    assert result.power["ina226 pout1"].millijoules == pytest.approx(1000 / result.fps)
    assert "Power at ina260_u14 power1: 3.50 W" in str(result)


def test_the_overlapped_frames_are_checked_too(built, doubler):
    bundle, core = built(doubler)
    compute = doubler.run
    doubler.run = lambda inputs: [a + (core.frames == 3 + 4 + 3) for a in compute(inputs)]
    with pytest.raises(Failed, match="differs from test vector 0"):
        bench(bundle, frames=4, warmup=0)


@pytest.fixture
def records(built, doubler, system, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    bundle, _ = built(doubler)
    np.save("in.npy", np.zeros((9, 2, 3, 5)))
    command = ["bench", str(bundle.path), "--frames", "4", "--json", "-o"]
    assert main([*command, "$a$.json", "--source", "in.npy"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads((tmp_path / "$a$.json").read_text())
    system(f"{HWMON}/hwmon0/power1_input", "1000000")
    system(f"{HWMON}/hwmon0/power2_input", "4250000")
    assert main([*command, "b.json"]) == 0
    return [json.loads((tmp_path / name).read_text()) for name in ("$a$.json", "b.json")]


def test_the_file_says_what_ran_where(records):
    first, second = records
    assert (first["board"], first["evidence"], first["power"]) == ("kv260", "measured", {})
    assert first["versions"]["python"] == platform.python_version()
    assert first["versions"]["numpy"] == np.__version__
    assert {"posefab", "pynq", "kernel"} <= set(first["versions"])
    assert first["source_fps"] > 0 < first["split_ms"]["capture"]
    assert second["source_fps"] is second["split_ms"]["capture"] is None
    assert len(first["bundle_hash"]) == 64


def test_compare_tables_the_files_and_warns_of_other_bundles(records, tmp_path, capsys):
    capsys.readouterr()
    assert main(["bench", "--compare", "$a$.json", "b.json"]) == 0
    _, *rows = capsys.readouterr().out.splitlines()
    for row, record in zip(rows, records, strict=True):
        assert f" {record['fps']:,.1f}  measured" in row
    assert " 4.25 " in rows[1]
    other = json.dumps({**records[0], "bundle_hash": "0" * 64})
    (tmp_path / "c.json").write_text(other, "utf-8-sig")
    assert "not all of the same bundle" in str(compare(["b.json", "c.json"]))


def test_compare_plots_each_figure_as_a_bar(records, tmp_path):
    pytest.importorskip("matplotlib")
    from posefab.flow.compare_plot import plot

    entries = compare(["$a$.json", "b.json"], "plot.PNG").entries
    assert read_picture(tmp_path / "plot.PNG").shape[1] > 1000
    rates, stages, energies = ([bar.get_width() for bar in a.patches] for a in plot(entries).axes)
    assert rates == [record["fps"] for record in records]
    assert sum(stages[::2]) == pytest.approx(sum(records[0]["split_ms"].values()))
    assert energies == pytest.approx([0, 4250 / records[1]["fps"]])


def test_bad_files_and_arguments_are_refused_by_name(records, tmp_path, capsys):
    text = json.dumps(records[0])
    cases = {
        text[:99]: "cut short or is not a benchmark",
        "[]": "not a benchmark",
        json.dumps({**records[0], "fps": "fast"}): "not a benchmark",
        json.dumps({**records[0], "version": 2}): "benchmark format 2",
    }
    for content, words in cases.items():
        (tmp_path / "c.json").write_text(content)
        with pytest.raises(Refused, match=f"c.json .*{words}"):
            compare(["b.json", "c.json"])
    for words, arguments in {
        "cannot be read": ["--compare", "absent.json"],
        "does not end like a plot": ["--compare", "b.json", "-o", "b.json"],
        "is not a benchmark": ["bundle", "-o", "bundle/plan.json"],
        "no clock": ["bundle", "--device", "virtual", "--source", "in.npy"],
        "Give either": ["bundle", "--compare", "b.json"],
    }.items():
        assert main(["bench", *arguments]) == 2
        assert words in capsys.readouterr().err
