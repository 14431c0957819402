"""Quantisation after training: equalise, correct the biases, and widen what loses too much."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from posefab.compile.blame import Rounding, Yardstick, blame, weight_error
from posefab.compile.calibrate import Calibration, calibrate
from posefab.compile.channels import Batches, Typical, typical_values
from posefab.compile.graph import Graph, Node
from posefab.compile.ops.conv import Conv
from posefab.compile.ops.source import Input
from posefab.compile.passes.equalise import equalise
from posefab.compile.quantise import is_calibrated, most_bits, quantise
from posefab.compile.widths import EVERY_LAYER, USUAL, WIDEST, Widths
from posefab.errors import Failed, Refused
from posefab.runtime.stream import Array

AIM = 0.1  # an output's error above which layers are widened
MAX_ERROR = 0.3  # and above which it is ruined
_STEP = 4  # bits
_ROUNDS = 8
_LEAST_BLAME = 0.01

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Tuned:
    """`integer` is `real` quantised. `errors` are by output, and `widened` is what was changed."""

    real: Graph
    integer: Graph
    errors: Mapping[str, float] = field(default_factory=dict)
    widened: Widths = field(default_factory=Widths)
    narrow: Tuned | None = None  # the result before any widening, if that was not ruined

    @property
    def error(self) -> float:
        return max(self.errors.values(), default=0.0)


def check_max_error(max_error: float) -> None:
    if not max_error > 0:
        raise Refused(f"An error cannot be at most {max_error}.", "Give a share, such as 0.05.")


def tune(
    real: Graph,
    data: Iterable[Sequence[Array]],
    probe: Batches,
    widths: Widths,
    max_error: float = MAX_ERROR,
) -> Tuned:
    """Calibrate on `data`, and measure on `probe`. No width that `widths` states is changed.

    Raises:
        Failed: An output is further from the float model than `max_error`.
    """
    real = equalise(real, typical_values(real, probe))
    calibration, typical = calibrate(real, data), typical_values(real, probe)
    yardstick, widened = Yardstick(real, probe), Widths()
    aim, narrow = min(AIM, max_error), None
    for attempt in range(_ROUNDS):
        integer = _corrected(real, calibration, _merged(widths, widened), typical)
        tuned = Tuned(real, integer, yardstick.errors(integer, attempt > 0), widened, narrow)
        if tuned.error <= aim:
            break
        off = {
            o.node: yardstick.spreads[o.node] for o in real.outputs if tuned.errors[o.name] > aim
        }
        shares = blame(real, integer, probe, off)
        widened = _widened(tuned, widths, shares, 1 - (aim / tuned.error) ** 2)
        if widened == tuned.widened:
            break
        if tuned.widened == Widths() and tuned.error <= max_error:
            narrow = tuned
    if not tuned.error <= max_error:
        raise _ruined(tuned, shares, max_error)
    _tell(tuned, aim)
    return tuned


def _corrected(
    real: Graph, calibration: Calibration, widths: Widths, typical: Mapping[str, Typical]
) -> Graph:
    """The integer graph, with the mean error of each layer's weights taken off its bias."""
    first, changes = quantise(real, calibration, widths), {}
    for node in real.nodes:
        if isinstance(node.op, Conv):
            (source,) = node.inputs
            error = weight_error(node.op, first[node.name], first[source])
            drift = error.evaluate(typical[source].mean).mean(dim=(0, 2, 3)).double().numpy()
            bias = _on_grid(node.op.bias - drift, first[node.name])
            changes[node.name] = replace(node, op=replace(node.op, bias=bias))
    return quantise(real.replaced(changes), calibration, widths)


def _on_grid(bias: Array, twin: Node) -> Array:
    """Before a right shift, a bias that is rounded down gives just what the real one does."""
    assert isinstance(twin.op, Conv)
    steps = np.ldexp(twin.numbers.step, -twin.op.right_shifts)
    return np.where(twin.op.right_shifts > 0, np.floor(bias / steps) * steps, bias)


def _merged(given: Widths, widened: Widths) -> Widths:
    return given.overridden(widened.weights, widened.activations)


def _widened(
    tuned: Tuned, given: Widths, shares: Sequence[tuple[Rounding, float]], excess: float
) -> Widths:
    """Widen the roundings most to blame, until they account for the excess error."""
    tables = {kind: dict(getattr(tuned.widened, kind)) for kind in ("weights", "activations")}
    for rounding, share in shares:
        stated = {rounding.layer, EVERY_LAYER} & getattr(given, rounding.kind).keys()
        if (
            excess > 0
            and share >= _LEAST_BLAME
            and not stated
            and (bits := _wider(tuned, rounding))
        ):
            tables[rounding.kind][rounding.layer] = bits
            excess -= share
    return Widths(**tables)


def _wider(tuned: Tuned, rounding: Rounding) -> int | None:
    node, twin = tuned.real[rounding.layer], tuned.integer[rounding.layer]
    if isinstance(twin.op, Conv) and rounding.kind == "weights":
        now = tuned.widened.weight_bits(node.name, max(USUAL, twin.op.weight_bits))
        most = WIDEST
    else:
        fixed = not is_calibrated(node) or (isinstance(node.op, Input) and node.op.pixels)
        now, most = twin.numbers.bits, 0 if fixed else most_bits(tuned.real, node)
    return min(now + _STEP, most) if now < most else None


def _ruined(tuned: Tuned, shares: Sequence[tuple[Rounding, float]], max_error: float) -> Failed:
    name = max(tuned.errors, key=tuned.errors.__getitem__)
    blamed = ", ".join(
        f"{rounding} ({share:.0%})" for rounding, share in shares[:3] if share > 0.05
    )
    return Failed(
        f"In integers the output {name!r} is off by {tuned.errors[name]:.0%} of its spread on the "
        f"calibration data, and the limit is {max_error:.0%}."
        + (f" Most comes from {blamed}." if blamed else ""),
        "Give those more bits, fine-tune with quantisation in the loop, or raise --max-error.",
    )


def _tell(tuned: Tuned, aim: float) -> None:
    changes = [
        f"--{kind}-bits {layer}={bits}"
        for kind, table in (
            ("weight", tuned.widened.weights),
            ("activation", tuned.widened.activations),
        )
        for layer, bits in table.items()
    ]
    if changes:
        log.warning("Widened for accuracy, as if by %s.", " ".join(changes))
    for name, error in tuned.errors.items():
        if error > aim:
            log.warning(
                "In integers the output %r is off by %.0f%% of its spread.", name, 100 * error
            )
