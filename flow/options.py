"""The command line's arguments. Nothing heavy is imported, so that --help is instant."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from posefab.errors import Refused
from posefab.flow.backends import BACKENDS

DEVICES = ("pynq", "virtual", "cpu", "cuda")
_MODEL = "a zoo name (pose-edge, swimmer, ...), a checkpoint, an .onnx file or file.py:factory"
_SOURCE = "a video, a camera's number, a URL, a picture, a folder of them, an .npy or an .npz"
_BUNDLE = "the folder that compile wrote"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="posefab", description="From a PyTorch vision network to a Zynq board.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (
        _export,
        _compile,
        _verify,
        _build,
        _run,
        _bench,
        _track,
        _strokes,
        _key_poses,
        _train,
        _eval,
        _sweep,
        _doctor,
    ):
        name = add.__name__[1:].replace("_", "-")
        command = commands.add_parser(name, help=add.__doc__, description=add.__doc__)
        add(command.add_argument)
        command.add_argument("--json", action="store_true", help="print one JSON object")
    given = " \0".join(sys.argv[1:] if arguments is None else arguments)
    # argparse would take the "-inf" of "--threshold -inf" for an option.
    given = re.sub(r"(--threshold|--mean|--box) \0(?=-[\d.i])", r"\1=", given)
    options = parser.parse_args(given.split(" \0") if given else [])
    if options.command == "bench":
        _bench_or_compare(options)
    return options


def _bench_or_compare(options: argparse.Namespace) -> None:
    given = {name for name, value in vars(options).items() if value is not None}
    if options.files and given <= {"command", "json", "files", "output"}:
        options.command = "compare"
    elif options.files or options.bundle is None:
        raise Refused(
            "Give either a BUNDLE to time, or --compare with only files and -o.",
            "See `posefab bench --help`.",
        )


Add = Callable[..., Any]


def _export(add: Add) -> None:
    """write a PyTorch model as one ONNX file"""
    add("model", metavar="MODEL", help=_MODEL)
    add("-o", "--output", required=True, metavar="FILE.onnx")
    add("--input-shape", type=_shape, metavar="1,3,H,W")


def _compile(add: Add) -> None:
    """quantise and plan a model for a board, and write its bundle"""
    _model_options(add)
    add("--board", required=True, help="pynq-z2, kv260, zcu104, ultra96-v2 or a .toml file")
    add("-o", "--output", required=True, metavar="BUNDLE")
    add("--fps", type=float, help="plan the smallest design that is this fast, not the fastest")
    _width_options(add)
    add("--max-error", type=float, metavar="SHARE", help="of an output's spread (default: 0.3)")
    add("--key-poses", metavar="FILE.npz", help="classifiers for the bundle to carry")
    add("--force", action="store_true", help="even if that loses a bitstream or hand edits")


def _verify(add: Add) -> None:
    """compare the float model, the integer reference, the project and the virtual board"""
    add("bundle", metavar="BUNDLE", help=_BUNDLE)
    add("source", metavar="SOURCE", nargs="?", help=f"{_SOURCE} (default: the test vectors)")
    add("--frames", type=int, help="how many to take from SOURCE (default: 4)")
    add("--synthesise", action="store_true", help="also count an rtl bundle's cells with Yosys")


def _build(add: Add) -> None:
    """make a bundle's bitstream with AMD's tools"""
    add("bundle", metavar="BUNDLE", help=_BUNDLE)
    add("--force", action="store_true", help="replace a bitstream of another design")


def _run(add: Add) -> None:
    """run a source through a bundle"""
    add("bundle", metavar="BUNDLE", help=_BUNDLE)
    add("source", metavar="SOURCE", help=_SOURCE)
    add("-o", "--output", dest="out", required=True, help=".jsonl for poses, .npz for arrays")
    add("--device", choices=DEVICES, type=str.lower, help="default: pynq")
    add("--render", metavar="OUT.mp4", help="draw the poses into a video, picture or folder")
    add("--threshold", type=float, help="the least score of a pose; -inf gives every frame one")


def _bench(add: Add) -> None:
    """time a bundle on a device, and check its outputs"""
    add("bundle", metavar="BUNDLE", nargs="?", help=_BUNDLE)
    add("--source", metavar="SOURCE", help="also time capture, and the whole chain, on this")
    add("--compare", dest="files", nargs="+", metavar="FILE.json", help="table earlier results")
    add("-o", "--output", metavar="FILE", help="a .json for the result; with --compare, a .png")
    add("--device", choices=DEVICES, type=str.lower, help="default: pynq")
    add("--frames", type=int, help="how many to time (default: 3 seconds' worth)")


def _track(add: Add) -> None:
    """follow players from their first boxes, with their knees, feet, steps and cadence"""
    add("source", metavar="VIDEO", help="a video, a folder of frames, a camera's number or a URL")
    text = "a player's top-left corner and size in the first frame; repeatable"
    add(
        "--box",
        dest="boxes",
        action="append",
        type=_box,
        required=True,
        metavar="X,Y,W,H",
        help=text,
    )
    add("--start", type=int, metavar="FRAME", help="the frame that the boxes are in (default: 0)")
    add("--frames", type=int, metavar="N", help="how many to track (default: all)")
    add("-o", "--output", dest="out", required=True, metavar="OUT.jsonl")
    add("--render", metavar="OUT.mp4", help="draw the players into a video, picture or folder")
    add("--model", help="a zoo name, a checkpoint or a bundle (default: label-grid)")
    add("--device", choices=DEVICES, type=str.lower, help="default: cpu, and pynq for a bundle")
    add("--fps", type=float, help="frames a second as filmed (default: the video's own)")


def _strokes(add: Add) -> None:
    """measure stroke rate, kicks and key poses in a video, or live"""
    add("source", metavar="VIDEO", help="a video, a folder of frames, a camera's number or a URL")
    add("-o", "--output", dest="outputs", action="append", help=".html, .csv or .json; repeatable")
    add("--key-poses", metavar="FILE.npz", help="your own classifiers (default: the model's)")
    add("--flow-speed", type=float, metavar="M/S", help="the water's, for the stroke length")
    _footage_options(add)


def _key_poses(add: Add) -> None:
    """train classifiers for your own key poses, from frames listed in a CSV"""
    add("key_frames", metavar="CSV", help="with the columns video, frame (from 0) and key_pose")
    add("videos", metavar="VIDEO", nargs="*", help="default: those that the CSV names")
    add("-o", "--output", required=True, metavar="FILE.npz")
    _footage_options(add)
    add("--seed", type=int)
    add("--force", action="store_true", help="replace the file if it exists")


def _footage_options(add: Add) -> None:
    add("--model", help="a zoo name, a checkpoint or a bundle (default: swimmer)")
    add("--device", choices=DEVICES, type=str.lower, help="default: pynq for a bundle, else cpu")
    add("--fps", type=float, help="frames a second as filmed (default: the video's)")
    add("--water-line", type=float, metavar="Y", help="in pixels (default: from the trunk)")


def _train(add: Add) -> None:
    """train a zoo network; run it again to resume"""
    add("data", metavar="DATA", nargs="*", help="LSP folders or COCO keypoint files")
    add("-o", "--output", required=True, metavar="FILE.safetensors")
    add("--network", type=str.lower, metavar="NAME", help="the kind to train (default: pose-edge)")
    add("--negatives", action="append", metavar="FOLDER", help="pictures that show nobody")
    add("--start", metavar="MODEL", help="a zoo name or a checkpoint to go on from")
    add("--tables", action="store_true", help="only fit tables in place of --start's parabolas")
    add("--steps", type=int, help="batches in the first and longest phase")
    add("--batch", type=int, help="crops in each (default: 32); a GPU needs 128 or more")
    add("--device", choices=("cpu", "cuda"), type=str.lower, help="default: cpu")
    add("--width", type=float, help="of pose-alexnet, as a share of AlexNet's (default: 0.16)")
    add("--types", type=int, metavar="K", help="of each limb of pose-alexnet (default: 3)")
    add("--seed", type=int)
    add("--force", action="store_true", help="replace the checkpoint if it exists")


def _eval(add: Add) -> None:
    """score a pose model, in float and in integers"""
    add("model", metavar="MODEL", help="a zoo name, a checkpoint or a bundle")
    add("data", metavar="DATA", nargs="?", help="an LSP folder or a COCO keypoint file")
    add("--split", choices=("test", "validation", "train", "all"), help="of LSP (default: test)")
    add("--negatives", action="append", metavar="FOLDER", help="pictures that show nobody")
    add("--device", choices=("cpu", "cuda"), help="for the integer reference (default: cpu)")
    _width_options(add)


def _sweep(add: Add) -> None:
    """compile a grid of boards, widths and frame rates, and plot the results"""
    _model_options(add)
    add("--board", dest="boards", action="extend", type=_words, required=True, metavar="A,B")
    add("-o", "--output", required=True, metavar="FOLDER")
    add("--weight-bits", action="extend", type=_shape, metavar="N,N")
    add("--activation-bits", action="extend", type=_shape, metavar="N,N")
    add("--fps", action="extend", type=_numbers, metavar="N,N")
    add("--data", help="labelled poses to score on (default: compare with the float model)")
    add("--split", choices=("test", "validation", "train", "all"), help="default: validation")
    add("--build", action="store_true", help="also make each bitstream")
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler (default: run here)")
    add("--force", action="store_true", help="even if that loses bitstreams or hand edits")


def _doctor(add: Add) -> None:
    """say which tools and extras are installed, and what each is for"""


def _model_options(add: Add) -> None:
    add("model", metavar="MODEL", help=_MODEL)
    add("--backend", choices=BACKENDS, type=str.lower, help="default: hls")
    add("--interface", choices=("dma", "video"), help="the core's input (default: dma)")
    add("--calibration", metavar="SOURCE", help="data like the model's real input")
    add("--frame", type=_size, metavar="WxH", help="the camera's size")
    add("--shrink", type=int, metavar="N", help="average the frame down by this factor")
    add("--input-shape", type=_shape, metavar="1,3,H,W", help="of a PyTorch model")
    add("--clock", dest="clock_mhz", type=float, metavar="MHZ", help="default: the board's")
    add("--white", type=float, help="a white pixel's value before --mean (default: 1)")
    add("--mean", type=_numbers, metavar="R,G,B", help="what the model's input has subtracted")
    add("--std", type=_numbers, metavar="R,G,B", help="what it is then divided by")
    add("--bgr", action="store_true", default=None, help="the model takes blue first")


def _width_options(add: Add) -> None:
    for kind in ("weight", "activation"):
        text = f"4 to 16, for all {kind}s or one layer's; may be repeated"
        add(f"--{kind}-bits", action="append", type=_width, metavar="[LAYER=]N", help=text)


def _parsed(form: str, read: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return read(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not like {form}") from None

    return convert


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.split(r"\s*[,x*\u00d7]\s*", text.lower().strip("()[] "))))


def _pair(text: str) -> tuple[int, int]:
    width, height = _whole_numbers(text)
    return width, height


def _corner_and_size(text: str) -> tuple[float, ...]:
    x, y, width, height = map(float, re.split(r"\s*[,;\s]\s*", text.strip("()[] ")))
    return x, y, width, height


def _layer_width(text: str) -> tuple[str, int]:
    layer, _, bits = text.rpartition("=")
    return layer or "*", int(bits)


_shape = _parsed("1,3,192,240", _whole_numbers)
_box = _parsed("120,40,35,90", _corner_and_size)
_size = _parsed("720x576", _pair)
_numbers = _parsed("0.5,0.5,0.5", lambda text: tuple(map(float, text.strip("()[] ").split(","))))
_width = _parsed("6 or conv1=6", _layer_width)
