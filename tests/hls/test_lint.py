"""The lint finds nothing in generated projects, and each fault that is planted in one."""

import shutil
import subprocess
from pathlib import Path

import needs
import numpy as np
import pytest
import torch
from designs import ROOMY, Restricted, Sketch, at_random

import posefab.hls.kernels
from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.table import Pointwise
from posefab.compile.ops.upsample import Upsample
from posefab.compile.passes.fit_camera import fit_camera
from posefab.compile.planner import make_plan
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.window import Window
from posefab.errors import Refused
from posefab.flow.compile import compile_model
from posefab.flow.verify import verify
from posefab.hls.backend import HlsBackend
from posefab.hls.lint import lint

KERNELS = Path(posefab.hls.kernels.__file__).parent
NETWORK, CORE = "firmware/network.cpp", "firmware/posefab_core.cpp"
AXIS, COMMON, CONV, SHRINK, TABLE, TREE, UPSAMPLE = (
    f"firmware/nnet_utils/pf_{name}.h"
    for name in ("axis", "common", "conv", "shrink", "table", "tree", "upsample")
)


def write(backend, folder):
    """A design with forks, several outputs, stock layers and our kernels."""
    sketch = Sketch()
    x = sketch.conv(sketch.input(8, 10, 3), 6)
    pooled = sketch.add(MaxPool(Window((2, 2), (2, 2))), x)
    wide = sketch.add(Upsample((2, 2)), sketch.add(Pointwise(torch.tanh), pooled))
    spread = sketch.add(MaxConv(*np.ones((2, 6, 3)) * [1, 0, 1]), x)
    sketch.conv(sketch.add(Concat(), sketch.add(Add(), x, wide), spread), 6, groups=3)
    sketch.tree(pooled, [1, -1, 1], types=2, radius=2)
    sketch.tree(pooled, [-1, 0], types=2, radius=0, pairing="cartesian")
    graph = sketch.integer(preprocessing=Preprocessing(1, (0.5,) * 3, (0.25,) * 3))
    backend.write(make_plan(fit_camera(graph, (24, 30), 3), ROOMY, backend), folder)
    return folder


def widest_of_ours(kernels):
    return min([k for k in kernels if not k.stock] or kernels, key=lambda kernel: kernel.cycles)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write(Restricted(HlsBackend(), widest_of_ours), tmp_path_factory.mktemp("project"))


@pytest.fixture
def project(clean, tmp_path):
    ignore = shutil.ignore_patterns("ap_types", "nnet_*.h")
    return shutil.copytree(clean, tmp_path / "project", ignore=ignore)


def edit(project, file, old, new):
    """Returns the line on which the change ends."""
    text = (project / file).read_text()
    before, found, after = text.partition(old)
    assert found
    (project / file).write_text(before + new + after)
    return (before + new).count("\n") + 1


@pytest.mark.parametrize("seed", range(4))
def test_generated_projects_are_clean_at_any_folding(seed, tmp_path):
    assert lint(write(at_random(HlsBackend(), seed), tmp_path)) == []


def test_every_kernel_header_is_clean_and_fits_100_columns(project):
    headers = sorted(KERNELS.glob("pf_*.h"))
    includes = "".join(f'#include "nnet_utils/{header.name}"\n' for header in headers)
    edit(project, NETWORK, "void network", includes + "void network")
    assert lint(project) == []
    lines = (line for header in headers for line in header.read_text().splitlines())
    assert [line for line in lines if len(line) > 100] == []


def test_the_kernels_are_cpp14_with_the_weights_included(clean, tmp_path):
    """Simulation takes C++17 and loads the weights, so it shows neither."""
    firmware = shutil.copytree(clean / "firmware", tmp_path / "firmware")
    for header in (firmware / "weights").glob("*.h"):
        header.write_text(header.read_text().replace("ifndef __SYNTHESIS__", "if 0"))
    shutil.copy(KERNELS.with_name("simulation") / "ap_axi_sdata.h", firmware / "ap_types")
    flags = "-std=c++14", "-pedantic-errors", "-fsyntax-only", "-isystem", "ap_types"
    (firmware / "all.cpp").write_text('#include "network.cpp"\n#include "posefab_core.cpp"\n')
    command = [needs.tool("g++"), *flags, '-DWEIGHTS_DIR="."', "all.cpp"]
    done = subprocess.run(command, cwd=firmware, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]


def after(anchor, code):
    return anchor, f"{anchor}\n{code}"


def in_pack(code):
    return CORE, *after("frame++;", code)


def in_top(code):
    return CORE, "    unpack(in_stream", f"{code} unpack(in_stream"


# The rule, a part of the message, and the edit. The finding is on the line where the edit ends.
FAULTS = [
    ("pragma-name", "Did you mean PIPELINE?", CONV, "HLS PIPELINE", "HLS PIPLINE"),
    ("pragma-name", "no pragma DATA_PACK", CONV, "AGGREGATE", "DATA_PACK"),
    ("pragma-name", "only `#pragma HLS`", CONV, "HLS UNROLL", "HSL UNROLL"),
    ("pragma-option", "Did you mean style?", CONV, "style=flp", "stile=flp"),
    ("pragma-option", "and not flush", CONV, "style=flp", "style=flush"),
    ("pragma-option", "cannot rewind", CONV, "style=flp", "style=flp rewind"),
    ("pragma-option", "needs the option variable", CONV, "variable=ring compact", "compact"),
    ("pragma-option", "needs a factor", CONV, "sums type=complete", "sums type=cyclic"),
    ("pragma-option", "not uram", COMMON, "rom_1p impl=bram", "rom_1p impl=uram"),
    ("pragma-place", "body of a loop", *in_pack("#pragma HLS UNROLL")),
    ("pragma-place", "body of a function", CORE, *after("out_beat_t;", "#pragma HLS INLINE")),
    ("pragma-variable", "names rings", CONV, "variable=ring ", "variable=rings "),
    ("pragma-variable", "names sums", CONV, "variable=ring ", "variable=sums "),
    ("pragma-variable", "names copies", CONV, "II=1", "II=copies"),
    ("pragma-variable", "no dimension 4", CONV, "complete dim=3", "complete dim=4"),
    ("pragma-variable", "reset", *in_pack("int n;\n#pragma HLS RESET variable=n")),
    ("dataflow-form", "only declarations and calls", *in_top("if (true)")),
    ("dataflow-form", "only declarations and calls", *in_top("for (int i = 0; i < 2; i++)")),
    ("dataflow-form", "no static", *in_top("static int count;")),
    ("dataflow-form", "not where it is declared", *in_top("int count = 1;")),
    ("dataflow-channel", "to 0 processes", *in_top("hls::stream<input_t> idle;")),
    ("dataflow-channel", "only one process", *in_top("nnet::drain(in_stream);")),
    ("stream-width", "4,104 bits", *in_pack("hls::stream<nnet::array<ap_int<8>, 513>> wide;")),
    ("stream-type", "ap_axiu", *in_pack("hls::stream<in_beat_t> inner;")),
    ("heap", "heap", *in_pack("int *p = new int[4];")),
    ("heap", "heap", *in_pack("void *p = malloc(4);")),
    ("container", "containers", *in_pack("std::vector<int> v;")),
    ("io", "operating system", *in_pack('printf("%d", 1);')),
    ("io", "operating system", *in_pack("std::cout << frame;")),
    ("exception", "Exceptions", *in_pack("throw 1;")),
    ("function-pointer", "callee", *in_pack("void (*next)(int);")),
    ("recursion", "Recursion", COMMON, "return last;", "return advance<COUNT>(counter);"),
    ("recursion", "Recursion", TREE, "largest<COUNT / 2>::of", "largest<COUNT>::of"),
    ("variable-length-array", "size of v", *in_pack("int v[frame + 1];")),
    ("unbounded-loop", "no bound", *in_pack("while (frame) {}")),
    ("unbounded-loop", "no bound", *in_pack("for (;;) {}")),
    ("unbounded-loop", "constant bounds", CONV, "o < C::outputs", "o < at.step"),
    ("syntax", "cannot read", *in_pack("int x = (1;")),
    ("directive", "Did you mean config_op?", "directives.tcl", "config_op ", "config_ops "),
    ("directive", "no option -imp", "directives.tcl", "-impl", "-imp"),
    ("directive", "and not flush", "directives.tcl", "style flp", "style flush"),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "words", "file", "old", "new"), FAULTS)
def test_a_planted_fault_is_found_on_its_line(rule, words, file, old, new, project):
    line = edit(project, file, old, new)
    found = [f for f in lint(project) if f.rule == rule and words in f.message]
    assert {(f.file, f.line) for f in found} == {(file, line)}


def first_call(project, function):
    lines = (project / NETWORK).read_text().splitlines()
    return next(line for line in lines if f"::{function}<" in line)


def messages(project, rule):
    return " ".join(finding.message for finding in lint(project) if finding.rule == rule)


def test_a_second_call_makes_two_readers_and_two_writers(project):
    edit(project, NETWORK, *after(*[first_call(project, "upsample")] * 2))
    found = messages(project, "dataflow-channel")
    assert "more than one writer" in found
    assert "more than one reader" in found


@pytest.mark.parametrize(("copies", "processes"), [(0, 1), (2, 3)])
def test_channels_of_stock_layers_are_counted_too(copies, processes, project):
    call = first_call(project, "add")
    edit(project, NETWORK, call, f"{call}\n" * copies)
    assert f"to {processes} processes" in messages(project, "dataflow-channel")


def test_a_process_returns_void(project):
    edit(project, UPSAMPLE, "void upsample", "int upsample")
    assert "returns void" in messages(project, "dataflow-form")


@pytest.mark.parametrize("pragma", ["mode=axis port=out_stream", "mode=ap_ctrl_none port=return"])
def test_the_top_function_keeps_its_interfaces(pragma, project):
    edit(project, CORE, f"#pragma HLS INTERFACE {pragma}", "")
    assert pragma in messages(project, "top")


def test_the_top_function_must_exist(project):
    edit(project, CORE, "void posefab_core", "void core")
    assert "not defined" in messages(project, "top")


RESHAPE = "#pragma HLS ARRAY_RESHAPE variable=weights type=complete dim=3"
TAP = "const typename window_t::word_t word = at.tap(ring);"
STORE = "write_word<typename C::lines>(lines, x, column);"


@pytest.mark.parametrize(
    ("words", "file", "old", "new"),
    [
        ("of weights", CONV, RESHAPE, ""),
        ("2 reads and 0 writes of ring, which a ram_s2p", CONV, TAP, TAP + "auto w = ring[0][1];"),
        ("of tables", TABLE, "#pragma HLS ARRAY_PARTITION variable=tables type=complete", "//"),
        ("2 reads and 0 writes of features", TREE, "bind_dual(features", "bind_ram(features"),
        ("2 writes of lines", TREE, STORE, STORE + STORE.replace("x,", "y,")),
        ("of at, which", TREE, "pick(costs, x)", "costs.at[x]"),
        ("1 writes of above, which a rom_1p", SHRINK, "bind_ram(above, typename C::above::place())",
         "bind_rom(above, in_lut())"),
        ("2 reads and 0 writes of in_stream", AXIS, *after("beat = in.read();", "in.read();")),
    ],
)  # fmt: skip
def test_accesses_are_counted_after_inlining_and_unrolling(words, file, old, new, project):
    edit(project, file, old, new)
    assert words in messages(project, "ports")


@pytest.mark.parametrize(
    "edits",
    [
        # The same word twice, two words in two cycles, and two words on different paths.
        [(CONV, TAP, TAP + "auto again = at.tap(ring);")],
        [(CONV, TAP, TAP + "auto w = ring[0][1];"), (CONV, "II=1", "II = 1 + 1")],
        [(CONV, "continue;", "auto w = ring[0][1]; continue;")],
        [in_pack("#ifndef __SYNTHESIS__\nstd::cout << frame;\n#endif\n// new int; printf();")],
        [in_pack("while (frame) {\n#pragma HLS loop_tripcount max=4\n}")],
        [in_pack("hls::stream<nnet::array<ap_int<8>, 512>> wide;")],
        [(CONV, "variable=sums type=complete dim=0", "variable = sums complete")],
    ],
)
def test_legal_edits_pass(edits, project):
    for change in edits:
        edit(project, *change)
    assert lint(project) == []


def test_files_saved_on_windows_give_the_same_findings(project):
    edit(project, TREE, "distance=line_length", "distance=length")
    before = lint(project)
    for file in (NETWORK, CORE, TREE, "directives.tcl"):
        text = (project / file).read_text().replace("\n", "\r\n")
        (project / file).write_bytes(text.replace("// ", "// é ").encode("utf-8-sig"))
    assert lint(project) == before != []


@pytest.mark.parametrize("seed", range(20))
def test_damaged_code_gives_findings_and_no_exception(seed, project):
    rng = np.random.default_rng(seed)
    path = project / rng.choice([NETWORK, CORE, COMMON, CONV, TREE])
    lines = path.read_text().splitlines()
    for _ in range(3):
        lines[rng.integers(len(lines))] = lines[rng.integers(len(lines))]
    path.write_text("\n".join(lines))
    assert all(finding.line >= 1 and (project / finding.file).exists() for finding in lint(project))


def test_a_finding_fails_a_verification_that_has_every_bit_right(tmp_path):
    needs.tool("g++")
    samples = tmp_path / "x.npy"
    np.save(samples, np.random.default_rng(0).normal(size=(8, 2, 4, 4)).astype("f4"))
    model, options = torch.nn.Conv2d(2, 2, 3), {"input_shape": (1, 2, 4, 4), "calibration": samples}
    bundle = compile_model(model, "pynq-z2", tmp_path / "bundle", fps=1, **options)
    line = edit(bundle.path / "project", CORE, "HLS RESET", "HLS REST")
    result = verify(bundle)
    assert not result.passed
    (failed,) = [check for check in result.checks if not check.passed]
    assert failed.name == "synthesis lint"
    assert failed.detail.startswith(f"{CORE}:{line}: Vitis HLS has no pragma REST.")


def test_a_missing_file_is_refused(project):
    (project / CORE).unlink()
    with pytest.raises(Refused, match=r"posefab_core\.cpp is missing"):
        lint(project)
