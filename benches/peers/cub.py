"""Builds the CUDA C++ in this folder, and launches CUB's algorithms on PyTorch's stream."""

import ctypes
import shutil
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import torch
from timing import Call


@cache
def build() -> dict[str, Future[ctypes.CDLL]]:
    """Starts to compile every .cu file in the background, once."""
    sources = sorted(Path(__file__).parent.glob("*.cu"))
    compilers = ThreadPoolExecutor(len(sources))
    return {source.stem: compilers.submit(_compile, source) for source in sources}


def library(source: str) -> ctypes.CDLL:
    """Waits for the functions of `source`.cu."""
    return build()[source].result()


def prepare(source: str, function: str, *args: torch.Tensor | int, result: object) -> Call:
    """A call of a function in `source`.cu that returns `result`, with its scratch allocated.

    The function is `int f(void* scratch, size_t* scratch_bytes, args..., cudaStream_t)`, where a
    tensor is a pointer and a number is an `int`. Given no scratch, it only writes the size.
    """
    launch = getattr(library(source), function)
    size = ctypes.c_size_t()
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    c_args = [arg if isinstance(arg, int) else ctypes.c_void_p(arg.data_ptr()) for arg in args]

    def run(scratch: int | None) -> None:
        if status := launch(ctypes.c_void_p(scratch), ctypes.byref(size), *c_args, stream):
            raise RuntimeError(f"{function} gave CUDA error {status}")

    run(None)
    # An empty tensor's pointer is null, which would only ask for the size again.
    scratch = torch.empty(max(size.value, 1), dtype=torch.uint8, device="cuda")

    # The default argument keeps the tensors alive.
    def call(_operands: object = args) -> object:
        run(scratch.data_ptr())
        return result

    return call


def _compile(source: Path) -> ctypes.CDLL:
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    flags = ["-O3", "-std=c++17", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        output = str(Path(folder) / f"{source.stem}.so")
        subprocess.run([nvcc, *flags, source, "-o", output], check=True)
        return ctypes.CDLL(output)
