"""Arrays in .npy and .npz files.

The format has no names for the types of ml_dtypes, so such an array is saved as records with one field of raw bytes,
whose name is the type's. `array.view(ml_dtypes.bfloat16)` undoes that.
"""

import io
from typing import Any

import ml_dtypes
import numpy as np

import ferrule
from ferrule._files import write_atomically
from ferrule.cli._arrays import Array

_ML_DTYPES = [np.dtype(x) for x in vars(ml_dtypes).values() if isinstance(x, type) and issubclass(x, np.generic)]
_RECORDS = {dtype: np.dtype([(dtype.name, f"V{dtype.itemsize}")]) for dtype in _ML_DTYPES}
_DTYPES = {record: dtype for dtype, record in _RECORDS.items()}


def is_raw(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether it is what NumPy itself saves of an array of `dtype`: bytes with no type."""
    return dtype in _RECORDS and array.dtype.type is np.void and array.dtype == f"V{dtype.itemsize}"


def load(path: str) -> dict[str, Array]:
    """The arrays of an .npz file by their names, or that of an .npy file under ""."""
    try:
        with open(path, "rb") as file:
            contents = np.load(file, allow_pickle=False)
            arrays = {"": contents} if isinstance(contents, np.ndarray) else dict(contents)
    except OSError as error:
        raise ferrule.Error(f"cannot read {path}: {error.strerror or error}") from error
    except MemoryError:
        raise
    except Exception as error:  # NumPy passes on whatever the tokenizer, the zip reader or a decompressor raises.
        raise ferrule.Error(f"{path} is not a whole .npy or .npz file of numbers") from error
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ferrule.Error(f"{path} holds something other than arrays")
    return {key: x.view(_DTYPES[x.dtype]) if x.dtype in _DTYPES else x for key, x in arrays.items()}


def save(path: str, arrays: list[Array]) -> None:
    """`path` ends in .npy or .npz."""
    plain = [array.view(_RECORDS.get(array.dtype, array.dtype)) for array in arrays]
    contents = io.BytesIO()
    if path.endswith(".npz"):
        np.savez(contents, *plain)
    elif len(plain) == 1:
        np.save(contents, plain[0])
    else:
        raise ferrule.Error(f"cannot write {path}: an .npy file holds one array, and there are {len(plain)}; use .npz")
    write_atomically(path, contents.getvalue())
