"""cumat from Python, through the C interface in src/bridge.rs."""

import ctypes
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p, py_object
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

ELEMENTS = {
    torch.float32: b"f32",
    torch.float16: b"f16",
    torch.bfloat16: b"bf16",
    torch.int64: b"i64",
    torch.int8: b"i8",
    torch.uint8: b"u8",
    torch.float8_e4m3fn: b"F8E4M3",
}

# A capsule keeps a pointer to its name, so these must stay alive.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"

DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_pointer = python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = python_function("PyCapsule_SetName", c_int, py_object, c_char_p)


class CumatError(Exception):
    """cumat refused a call."""


class Cumat:
    """The library, on the GPU if there is one. CUDA starts at the first use, not at the load."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))
        signatures: dict[str, list[Any]] = {
            "cumat_is_cuda": [c_bool],
            "cumat_is_busy": [c_bool],
            "cumat_device_bytes": [c_size_t],
            "cumat_capsule_destructor": [c_void_p, c_void_p, c_void_p],
            "cumat_error": [c_char_p],
            "cumat_import": [c_void_p, c_void_p, c_char_p, c_void_p, c_bool],
            "cumat_borrow": [c_void_p, c_void_p, c_size_t, c_size_t, c_void_p],
            "cumat_call": [c_void_p, c_char_p, c_void_p, c_size_t, c_float, c_char_p],
            "cumat_export": [c_void_p, c_void_p, c_void_p],
            "cumat_drop": [None, c_void_p],
        }
        for name, (result, *parameters) in signatures.items():
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, parameters
        self.capsule_destructor: int = self.library.cumat_capsule_destructor(
            ctypes.pythonapi.PyCapsule_IsValid, ctypes.pythonapi.PyCapsule_GetPointer
        )
        self.imports_stay = False

    @property
    def is_cuda(self) -> bool:
        return bool(self.library.cumat_is_cuda())

    @property
    def device(self) -> str:
        return "cuda" if self.is_cuda else "cpu"

    def side_stream(self) -> AbstractContextManager[object]:
        """Moves PyTorch to a stream other than the default one."""
        return torch.cuda.stream(torch.cuda.Stream()) if self.is_cuda else nullcontext()

    @contextmanager
    def on_torch_stream(self) -> Iterator[None]:
        """Meanwhile, `take` gives matrices whose work runs on PyTorch's stream, not on cumat's."""
        self.imports_stay = True
        try:
            yield
        finally:
            self.imports_stay = False

    def checked(self, pointer: int | None) -> int:
        if pointer is None:
            raise CumatError(self.library.cumat_error().decode())
        return pointer

    def current_stream(self) -> int | None:
        """PyTorch's stream as DLPack numbers it, where 1 is the legacy default stream."""
        return (torch.cuda.current_stream().cuda_stream or 1) if self.is_cuda else None

    def take(self, array: Any, dtype: torch.dtype | None = None) -> "Handle":
        """Imports any library's array by DLPack, as elements of `dtype`. A tensor needs none."""
        stream = self.current_stream()
        has_stream = array.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_MANAGED)
        capsule = array.__dlpack__(stream=stream if has_stream else None, max_version=(1, 0))
        tensor, element = capsule_pointer(capsule, FRESH), ELEMENTS[dtype or array.dtype]
        pointer = self.library.cumat_import(tensor, element, stream, self.imports_stay)
        handle = Handle(self, self.checked(pointer))
        rename_capsule(capsule, USED)
        return handle

    def borrow(self, tensor: Tensor) -> "Handle":
        """Imports a tensor by its pointer. The caller keeps it until the handle is closed."""
        assert tensor.is_contiguous() and tensor.dtype == torch.float32
        rows, cols = tensor.shape
        pointer = self.library.cumat_borrow(tensor.data_ptr(), rows, cols, self.current_stream())
        return Handle(self, self.checked(pointer))

    def call(
        self,
        name: str,
        *operands: "Tensor | Handle",
        scale: float = 1.0,
        dtype: torch.dtype = torch.float32,
    ) -> "Handle":
        """Calls an operation in src/operations.rs. It waits only if an operand is a tensor."""
        handles = [it if isinstance(it, Handle) else self.take(it) for it in operands]
        pointers = (c_void_p * (len(handles) + 1))(*(handle.pointer for handle in handles))
        result = self.library.cumat_call(
            name.encode(), pointers, len(handles), scale, ELEMENTS[dtype]
        )
        return Handle(self, self.checked(result))

    def indices(self, values: Tensor) -> "Handle":
        return self.call("indices", values)


class Handle:
    """Something of cumat's. A matrix can be given to `torch.from_dlpack`, once."""

    def __init__(self, cumat: Cumat, pointer: int) -> None:
        self.cumat = cumat
        self.pointer: int | None = pointer

    def close(self) -> None:
        pointer, self.pointer = self.pointer, None
        self.cumat.library.cumat_drop(pointer)

    def __del__(self) -> None:
        self.close()

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CUDA if self.cumat.is_cuda else DLPACK_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a matrix is exported where it is, with no copy")
        if self.pointer is None or max_version is None or max_version[0] < 1:
            raise BufferError("a matrix is exported once, as a versioned tensor")
        pointer, self.pointer = self.pointer, None
        tensor = self.cumat.checked(self.cumat.library.cumat_export(pointer, stream))
        return new_capsule(tensor, FRESH, self.cumat.capsule_destructor)

    def tensor(self) -> Tensor:
        return torch.from_dlpack(self)
