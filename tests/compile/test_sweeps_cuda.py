"""The GPU's paths: Triton in its interpreter and its compiler, and on a GPU if there is one."""

import itertools
import math
import os
import subprocess
import sys

import needs
import numpy as np
import pytest
import torch
from designs import Sketch, frames, random_convolutions, random_trees, random_widths

from posefab.compile import maxsum, reference, sweeps
from posefab.compile.packets import input_packet
from posefab.compile.reference import Reference

with_triton = pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")


def check_against_plain(device):
    """Maps of less than a block and of several, with ruled-out cells, and then with a NaN."""
    torch.manual_seed(0)
    for size, radius, table in [((3, 2), 2, False), ((19, 31), 1, False), ((6, 9), 1, True)]:
        side = 2 * radius + 1
        x = torch.randn(2, 2, *size).where(torch.rand(2, 2, *size) > 0.1, -math.inf)
        costs = maxsum.table(torch.randn(2, side, side)) if table else torch.randn(2, 2, side)
        ours = [term.to(device, copy=True).requires_grad_() for term in (x, *costs)]
        plain = [term.double().requires_grad_() for term in (x, *costs)]
        for border in (radius, 0) if min(size) >= side else (radius,):
            got, wanted = sweeps.transform(*ours, border), maxsum._transform(*plain, border)
            assert torch.equal(got.cpu(), maxsum._transform(x, *costs, border))
            given = torch.randn(got.shape) * wanted.isfinite()
            torch.testing.assert_close(
                [each.cpu().double() for each in torch.autograd.grad(got, ours, given.to(device))],
                torch.autograd.grad(wanted, plain, given.double()),
                rtol=1e-4,
                atol=1e-4,
            )
    x[0, 0, 2, 2] = math.nan
    spoiled = sweeps.transform(*(term.to(device) for term in (x, *costs)), radius).isnan()
    assert spoiled.sum() == side**2


def interpret():
    from posefab.compile import sweeps_cuda

    def own_kernels(x):
        return sweeps_cuda

    maxsum.can_fuse, sweeps.kernels = lambda *_: False, own_kernels
    check_against_plain("cpu")


def compile_for_hopper():
    import triton
    from triton.backends.compiler import GPUTarget

    from posefab.compile import sweeps_cuda

    pointers = dict.fromkeys(["x", "costs", "result", "given", "of_x", "of_costs"], "*fp32")
    constants = {"ROWS": 1, "COLUMNS": 9, "BLOCK": sweeps_cuda.BLOCK}
    kinds = pointers | {"taps": "*i16"}
    kernels = sweeps_cuda.forward_kernel, sweeps_cuda.backward_kernel
    # At a launch, Triton makes a constant of each size that is 1.
    for kernel, size in itertools.product(kernels, ["i32", "constexpr"]):
        signature = {name: kinds.get(name, size) for name in kernel.arg_names}
        signature |= dict.fromkeys(constants, "constexpr")
        ones = {name: 1 for name, kind in signature.items() if kind == "constexpr"}
        source = triton.compiler.ASTSource(kernel, signature, ones | constants)
        built = triton.compile(source, target=GPUTarget("cuda", 90, 32))
        assert "sm_90" in built.asm["ptx"] and built.asm["cubin"].startswith(b"\x7fELF")


@with_triton
@pytest.mark.parametrize("check", ["interpret", "compile_for_hopper"])
def test_the_triton_kernels_without_a_gpu(check, tmp_path):
    """Triton chooses its interpreter when it is imported, so each check has a process."""
    settings = {
        "TRITON_INTERPRET": str(int(check == "interpret")),
        "TRITON_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, __file__, check], env=os.environ | settings, check=True)


def test_the_triton_kernels_on_a_gpu():
    needs.gpu()
    check_against_plain("cuda")


def mixed_graph(seed):
    sketch = Sketch(seed)
    random_convolutions(sketch, 8)
    widths = random_widths(sketch)
    random_trees(sketch)
    return sketch.integer(widths=widths)


def assert_gives_the_bits_of_the_cpu(graph, device):
    inputs = frames(input_packet(graph))
    wanted = Reference(graph).trace(inputs)
    for name, got in device.trace(inputs).items():
        np.testing.assert_array_equal(got, wanted[name], name)
    answers = [device.submit(frame) for frame in zip(*inputs, strict=True)]
    for n in (2, 0, 3, 1):
        for got, output in zip(answers[n](), graph.outputs, strict=True):
            np.testing.assert_array_equal(got, wanted[output.node][n])


@pytest.mark.parametrize("seed", range(8))
def test_a_gpu_gives_the_bits_of_the_cpu_even_with_tf32(seed, monkeypatch):
    needs.gpu()
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "tf32")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    graph = mixed_graph(seed)
    assert_gives_the_bits_of_the_cpu(graph, Reference(graph, "cuda"))


def test_the_path_of_a_gpu_batches_and_forgives_inexact_convolutions(monkeypatch):
    """On the CPU, with float64 sums that are off as a Winograd or FFT convolution's may be."""
    graph, batches = mixed_graph(0), []
    as_tensor, convolve = reference.as_tensor, torch.nn.functional.conv2d

    def on_cpu(batch, device="cpu"):
        batches.append(len(batch))
        return as_tensor(batch)

    def inexactly(*arguments):
        sums = convolve(*arguments)
        return sums + 0.8 * (torch.rand_like(sums) - 0.5)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(type(torch.backends.mkldnn), "enabled", False)
    monkeypatch.setattr(torch.nn.functional, "conv2d", inexactly)
    monkeypatch.setattr(reference, "as_tensor", on_cpu)
    assert_gives_the_bits_of_the_cpu(graph, Reference(graph, "cuda"))
    assert set(batches) == {4}


if __name__ == "__main__":
    globals()[sys.argv[1]]()
