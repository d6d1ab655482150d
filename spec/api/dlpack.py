"""Passes arrays through wick and back by DLPack: NumPy's, and PyTorch's where it is installed. Takes libwick's path."""

import ctypes
import importlib.util
import sys
import weakref

import numpy

POINTER = ctypes.c_void_p
wick = ctypes.PyDLL(sys.argv[1])  # holds the interpreter's lock, which the exporters' deleters take


def declare(library, name, result, *parameters):
    function = getattr(library, name)
    function.restype, function.argtypes = result, parameters
    return function


from_dlpack = declare(wick, "wk_tensor_from_dlpack", POINTER, POINTER)
to_dlpack = declare(wick, "wk_tensor_to_dlpack", POINTER, POINTER)
release = declare(wick, "wk_tensor_release", None, POINTER)
write = declare(wick, "wk_tensor_write", ctypes.c_bool, POINTER, ctypes.c_int, POINTER, ctypes.c_size_t)
open_capsule = declare(ctypes.pythonapi, "PyCapsule_GetPointer", POINTER, ctypes.py_object, ctypes.c_char_p)
rename_capsule = declare(ctypes.pythonapi, "PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
new_capsule = declare(ctypes.pythonapi, "PyCapsule_New", ctypes.py_object, POINTER, ctypes.c_char_p, POINTER)
FRESH, USED, WK_UINT8 = b"dltensor", b"used_dltensor", 1


class Tensor:
    def __init__(self, array):
        capsule = array.__dlpack__()
        self.handle = from_dlpack(open_capsule(capsule, FRESH))
        assert self.handle
        rename_capsule(capsule, USED)

    def __dlpack__(self, **_):
        return new_capsule(to_dlpack(self.handle), FRESH, None)

    def __dlpack_device__(self):
        return 1, 0


def round_trip(library, dtype):
    array = library.zeros((3, 4), dtype=getattr(library, dtype))
    tensor = Tensor(array[1:, ::2].T)
    assert write(tensor.handle, WK_UINT8, bytes([1, 0, 1, 1]), 4)
    assert array.tolist() == [[0, 0, 0, 0], [1, 0, 1, 0], [0, 0, 1, 0]], dtype
    back = library.from_dlpack(tensor)
    release(tensor.handle)
    array[2, 0] = 1
    assert back.dtype == array.dtype and back.tolist() == [[1, 1], [1, 1]], dtype


def lets_go():
    array = numpy.ones(3)
    tensor, alive = Tensor(array), weakref.ref(array)
    del array
    assert alive() is not None
    release(tensor.handle)
    assert alive() is None


DTYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()
cases = [(numpy, dtype) for dtype in DTYPES]
if importlib.util.find_spec("torch"):
    cases += [(importlib.import_module("torch"), dtype) for dtype in [*DTYPES, "bool", "bfloat16"]]
for case in cases:
    round_trip(*case)
lets_go()
print(f"{len(cases) + 1} successes / 0 failures / 0 errors / 0 pending")
