"""Passes tensors between Wick, PyTorch and NumPy through DLPack, in both directions and in both structs.

usage: dlpack_interop.py LIBWICK
"""

import ctypes
import gc
import sys
import weakref
from typing import Any

import numpy as np
import torch

POINTER = ctypes.c_void_p


class Scope(ctypes.Structure):
    _fields_ = (("mark", ctypes.c_size_t), ("serial", ctypes.c_uint64))


class Device(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("index", ctypes.c_int))


def declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> None:
    function = getattr(library, name)
    function.restype, function.argtypes = result, arguments


wick = ctypes.CDLL(sys.argv[1])
for unary in ("to_dlpack", "to_dlpack_versioned", "from_dlpack", "from_dlpack_versioned", "data_ptr", "clone", "zero_"):
    declare(wick, f"wk_{unary}", POINTER, POINTER)
for unary in ("exp", "sum", "detach"):
    declare(wick, f"wk_{unary}", POINTER, POINTER)
declare(wick, "wk_requires_grad_", POINTER, POINTER, ctypes.c_bool)
declare(wick, "wk_backward", ctypes.c_int, POINTER)
declare(wick, "wk_error_message", ctypes.c_char_p)
declare(wick, "wk_scope_begin", Scope)
declare(wick, "wk_scope_end", POINTER, Scope, POINTER)
declare(wick, "wk_memory_stat", ctypes.c_size_t, Device, ctypes.c_int)

python = ctypes.pythonapi
declare(python, "PyCapsule_New", ctypes.py_object, POINTER, ctypes.c_char_p, POINTER)
declare(python, "PyCapsule_GetPointer", POINTER, ctypes.py_object, ctypes.c_char_p)
declare(python, "PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)

# A capsule's name says which struct it holds, and whether it has been taken. It must outlive the capsule.
NAMES = {False: b"dltensor", True: b"dltensor_versioned"}
USED_NAMES = {False: b"used_dltensor", True: b"used_dltensor_versioned"}


def to_wick(array: Any, versioned: bool) -> int | None:
    capsule = array.__dlpack__(max_version=(1, 0)) if versioned else array.__dlpack__()
    take = wick.wk_from_dlpack_versioned if versioned else wick.wk_from_dlpack
    tensor = take(python.PyCapsule_GetPointer(capsule, NAMES[versioned]))
    if tensor:
        python.PyCapsule_SetName(capsule, USED_NAMES[versioned])
    return tensor


class FromWick:
    """What from_dlpack takes, in PyTorch and in NumPy."""

    def __init__(self, tensor: int | None, versioned: bool) -> None:
        self.tensor, self.versioned = tensor, versioned

    def __dlpack__(self, **_: object) -> object:
        lend = wick.wk_to_dlpack_versioned if self.versioned else wick.wk_to_dlpack
        return python.PyCapsule_New(lend(self.tensor), NAMES[self.versioned], None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def assert_error(words: str) -> None:
    message = wick.wk_error_message().decode()
    assert words in message, message
    wick.wk_error_clear()


def layouts(block: Any) -> list[Any]:
    """Of a [2, 3, 4] block, in either library."""
    return [block, block.swapaxes(0, 2), block[1, 1:, ::2], block[1, 2, 3, ...], block[:, :0], block[:, 2:3]]


def check_pytorch(versioned: bool) -> None:
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8, torch.bool):
        block = torch.arange(24).reshape(2, 3, 4).to(dtype)
        for source in [*layouts(block), block[0, 0].expand(3, 4)]:
            tensor = to_wick(source, versioned)
            copy = torch.from_dlpack(FromWick(wick.wk_clone(tensor), versioned))  # read by Wick, and in its memory
            back = torch.from_dlpack(FromWick(tensor, versioned))
            assert copy.dtype == dtype and torch.equal(copy, source) and torch.equal(back, source)
            assert source.numel() == 0 or wick.wk_data_ptr(tensor) == source.data_ptr() == back.data_ptr()
        wick.wk_zero_(to_wick(block[1], versioned))
        assert not block[1].any() and block[0].any()


def check_numpy(versioned: bool) -> None:
    for dtype in ("float32", "float64", "int64", "uint8", "bool"):
        block = np.arange(24).reshape(2, 3, 4).astype(dtype)
        for source in layouts(block):
            tensor = to_wick(source, versioned)
            copy = np.from_dlpack(FromWick(wick.wk_clone(tensor), versioned))
            back = np.from_dlpack(FromWick(tensor, versioned))
            assert copy.dtype == dtype and np.array_equal(copy, source) and np.array_equal(back, source)
            assert source.size == 0 or wick.wk_data_ptr(tensor) == source.ctypes.data == back.ctypes.data
        wick.wk_zero_(to_wick(block[1], versioned))
        assert not block[1].any() and block[0].any()


def check_lifetimes(versioned: bool) -> None:
    array = np.ones(3)
    alive = weakref.ref(array)
    scope = wick.wk_scope_begin()
    copy = torch.from_dlpack(FromWick(wick.wk_clone(to_wick(array, versioned)), versioned))
    del array
    assert alive() is not None
    wick.wk_scope_end(scope, None)
    assert alive() is None and copy.tolist() == [1, 1, 1]


def check_refusals(versioned: bool) -> None:
    for dtype, step, words in (("float16", 1, "float16"), ("float32", -1, "negative")):
        array = np.ones(3, dtype)[::step]
        alive = weakref.ref(array)
        assert to_wick(array, versioned) is None
        assert_error(words)
        del array
        assert alive() is None  # the capsule still owned it


def check_versions(versioned: bool) -> None:
    y = wick.wk_exp(wick.wk_requires_grad_(to_wick(np.ones(4), versioned), True))
    part = torch.from_dlpack(FromWick(wick.wk_detach(y), versioned))[1:3]
    wick.wk_zero_(to_wick(part, versioned))
    wick.wk_backward(wick.wk_sum(y))
    assert_error("overwritten by zero_")


def check_read_only() -> None:
    tensor = to_wick(np.frombuffer(bytes(range(8)), "uint8"), True)
    wick.wk_zero_(tensor)
    assert_error("read-only")
    back = np.from_dlpack(FromWick(tensor, True))
    assert not back.flags.writeable and back.tolist() == list(range(8))
    assert np.from_dlpack(FromWick(wick.wk_clone(tensor), True)).flags.writeable


def main() -> None:
    wick.wk_scope_end(wick.wk_scope_begin(), None)
    live = wick.wk_memory_stat(Device(), 0)
    scope = wick.wk_scope_begin()
    for versioned in (False, True):
        for check in (check_pytorch, check_numpy, check_lifetimes, check_refusals, check_versions):
            check(versioned)
            assert not wick.wk_error(), wick.wk_error_message()
    check_read_only()
    wick.wk_scope_end(scope, None)
    gc.collect()
    assert wick.wk_memory_stat(Device(), 0) == live, "a loan was never ended"
    print(f"DLPack agrees with PyTorch {torch.__version__} and NumPy {np.__version__}")


if __name__ == "__main__":
    main()
