from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefab.errors import Failed, Refused
from posefab.runtime.stream import Packet, Port


def port(shape, bits=8, signed=False, layout="CHW", scale=1.0, offset=0.0):
    return Port("x", shape, bits, signed, (scale,) * shape[2], (offset,) * shape[2], layout)


def single(one, counted=False):
    return Packet((one,), (0,) * one.shape[0], counted)


@st.composite
def packets(draw):
    shape = st.tuples(st.integers(1, 3), st.integers(1, 3), st.sampled_from([1, 2, 3, 5, 33, 129]))
    one = st.builds(port, shape, st.sampled_from([1, 7, 8, 9, 16, 17, 31]), st.booleans())
    ports = draw(st.lists(one, min_size=1, max_size=3))
    rows = [index for index, each in enumerate(ports) for _ in range(each.shape[0])]
    return Packet(tuple(ports), tuple(draw(st.permutations(rows))), draw(st.booleans()))


def value_by_value(packet, arrays, counter):
    sizes = [1 if p.bits <= 8 else 2 if p.bits <= 16 else 4 for p in packet.ports]
    widest = max(size * p.shape[2] for size, p in zip(sizes, packet.ports, strict=True))
    beat = next((size for size in (4, 8, 16, 32, 64) if size >= widest), 128)
    rows, data = [iter(array.tolist()) for array in arrays], b""
    for index in packet.order:
        for pixel in next(rows[index]):
            data += b"".join(v.to_bytes(sizes[index], "little", signed=v < 0) for v in pixel)
            data += bytes(-len(data) % beat)
    return data + (counter.to_bytes(beat, "little") if packet.counted else b"")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(packets(), st.integers(0, 2**32 - 1))
def test_packing_matches_the_format_written_out(packet, counter):
    rng = np.random.default_rng(counter)
    arrays = [rng.integers(p.lowest, p.highest, p.shape, endpoint=True) for p in packet.ports]
    expected = value_by_value(packet, arrays, counter)
    dirty = np.full(packet.nbytes, 0xAA, np.uint8)
    packet.pack(arrays, dirty, counter=counter)
    assert dirty.tobytes() == expected
    assert [a.tolist() for a in packet.unpack(expected)] == [a.tolist() for a in arrays]
    assert not packet.counted or packet.counter(expected) == counter


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 7, 3)])
def test_camera_frames_pack_from_any_view(shape):
    view = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[::-1, :, ::-1]
    packet = single(port(shape))
    assert packet.pack([view]).tobytes() == value_by_value(packet, [view], 0)


def test_the_ends_of_32_bits_survive():
    packet, ends = single(port((1, 1, 2), 32, True)), [[[-(2**31), 2**31 - 1]]]
    assert packet.unpack(packet.pack([np.array(ends)]))[0].tolist() == ends


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ([np.full((1, 2, 1), 16)], "values from 16 to 16"),
        ([np.full((1, 2, 1), 16, np.uint8)], "within 0 to 15"),
        ([np.zeros((2, 1, 1), int)], r"shape \(2, 1, 1\)"),
        ([np.zeros((1, 2, 1))], "float64"),
        ([], "0 arrays"),
    ],
)
def test_values_that_would_wrap_or_shift_are_refused(arrays, words):
    with pytest.raises(Refused, match=words):
        single(port((1, 2, 1), 4)).pack(arrays)


def test_a_packet_of_another_length_is_not_unpacked():
    with pytest.raises(Failed, match="4 bytes where 8"):
        single(port((1, 2, 1))).unpack(bytes(4))


def test_an_order_must_cover_every_row():
    with pytest.raises(ValueError, match="once for each of its rows"):
        Packet((port((2, 1, 1)),), (0,), False)


def test_only_the_score_of_a_pose_is_scaled():
    poses = port((2, 3, 1), 12, True, "poses", scale=0.5)
    real = poses.to_real(np.array([[7, 3, 4], [-2048, 0, 0]])[:, :, None])
    assert real.tolist() == [[3.5, 3, 4], [-np.inf, 0, 0]]
    refined = replace(poses, cell_steps=16).to_real(np.array([[7, -3, 40]])[:, :, None])
    assert refined.tolist() == [[3.5, -3 / 16, 2.5]]


def test_rounding_takes_halves_up_and_saturates():
    values = np.array([[-99], [0.25], [0.75], [1.25], [99]])
    assert port((1, 5, 1), 4, True, scale=0.5, offset=1).to_integers(values).T.tolist() == [
        [-8, -1, 0, 1, 7]
    ]
