# Shared by release, board-stack, pynq4 and arm. The last three keep their environments in .scratch/.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
stack=$PWD/.scratch/$(basename "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export OMP_NUM_THREADS=1 PIP_DISABLE_PIP_VERSION_CHECK=1
[[ -x .venv/bin/posefab ]] || make install

# Run the given command, unless it has succeeded since this script last changed.
once() {
    cmp -s "$0" "$stack/made-by" && return
    rm -rf "$stack"
    "$@"
    cp "$0" "$stack/made-by"
}

# An environment of this Python version, with the given packages and what the tests need.
make_environment() {
    micromamba create --quiet --yes --prefix "$stack" --channel conda-forge "python=$1" pip
    "$stack/bin/python" -m pip install --quiet "${@:2}" hypothesis pillow pytest
}

# From a copy, so that nothing left by an earlier build gets in.
build_wheel() {
    mkdir "$work/source"
    git ls-files -z --cached --others --exclude-standard |
        tar --null --ignore-failed-read -cT - | tar -xC "$work/source"
    .venv/bin/pip wheel --quiet --no-deps --wheel-dir "$work" "$work/source"
}

# The wheel without extras. It must leave the image's NumPy and pynq as they are.
install_wheel() {
    local pip=("$stack/bin/python" -m pip) before
    before=$("${pip[@]}" freeze | grep -iE '^(numpy|pynq|pydantic|opencv)')
    build_wheel
    "${pip[@]}" uninstall --quiet --yes posefab
    "${pip[@]}" install --quiet "$work"/posefab-*.whl
    diff <(echo "$before") <("${pip[@]}" freeze | grep -iE '^(numpy|pynq|pydantic|opencv|torch)')
    "$stack/bin/python" --version
    echo "$before"
}

# Run a bundle, by default pose-edge for the given board, on the stack's virtual board. The result
# must be the same as the workstation's integer reference.
run_bundle() {
    local board=$1 bundle=${2:-$work/bundle}
    [[ -d $bundle ]] || .venv/bin/posefab compile pose-edge --board "$board" -o "$bundle" >/dev/null
    # Like g++, these only build the simulator that stands in for the fabric.
    "$stack/bin/python" -m pip install --quiet 'tree-sitter>=0.25,<1' 'tree-sitter-cpp>=0.23.4,<0.24'
    .venv/bin/python - "$bundle" "$work/frame.png" <<'PYTHON'
import sys, cv2, numpy
cv2.imwrite(sys.argv[2], numpy.load(f"{sys.argv[1]}/vectors.npz")["input_0"][0])
PYTHON
    .venv/bin/posefab run "$bundle" "$work/frame.png" -o "$work/cpu.npz" --device cpu
    "$stack/bin/posefab" run "$bundle" "$work/frame.png" -o "$work/virtual.npz" --device virtual
    .venv/bin/python - "$work"/{cpu,virtual}.npz <<'PYTHON'
import sys, numpy
numpy.testing.assert_equal(*(dict(numpy.load(name)) for name in sys.argv[1:]))
PYTHON
    "$stack/bin/posefab" bench "$bundle" --device virtual
}

# Count a drawn swimmer's strokes and track a drawn walker, and hold the figures to their truth.
# Usage: follow_athletes POSEFAB DEVICE SWIMMER-MODEL LEG-MODEL
follow_athletes() (
    local python=$checkout/.venv/bin/python
    cd "$(mktemp -d -p "$work")" && mkdir frames
    PYTHONPATH=$checkout/tests "$python" - <<'PYTHON'
import cv2, walkers
from posefab.model_zoo.swimmers import Clip
clip = Clip(1_000_000, seconds=6)
for index in range(0, len(clip), 5):  # few frames, as a simulation takes seconds for each
    cv2.imwrite(f"frames/{index:03}.png", clip.frame(index)[..., ::-1])
walkers.save("walker.mp4", walkers.film([walkers.Walker(60, 90, cadence=160)], 75))
PYTHON
    "$1" strokes frames --fps 10 --model "$3" --device "$2" -o report.html -o strokes.json
    "$1" track walker.mp4 --box 42,45,36,90 --model "$4" --device "$2" -o legs.jsonl \
        --render legs.mp4 --json | tee track.json
    "$python" - <<'PYTHON'
import json
from numpy.testing import assert_allclose
from posefab.model_zoo.swimmers import Clip
strokes, track = (json.load(open(f"{name}.json")) for name in ("strokes", "track"))
clip = Clip(1_000_000, seconds=6)
for figure in ("cycles_per_minute", "kicks_per_minute"):
    assert_allclose(strokes[figure], getattr(clip, figure), rtol=0.03)
assert {name for name, found in strokes["key_frames"].items() if found} == set(clip.key_frames)
assert_allclose(track["players"][0]["cadence"], 160, rtol=0.05)
PYTHON
)

# From another folder, so that only the wheel can be imported.
run_tests() {
    local tests=$PWD/tests/runtime
    (cd "$work" && "$stack/bin/python" -m pytest -q -p no:cacheprovider "$tests" "$@")
}
