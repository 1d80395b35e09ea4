"""Compares the declarations here with NVIDIA's headers.

The toolchain has cuda.h. Those of cuBLAS and cuDNN are too large to fetch for every build: NVIDIA_INCLUDE names the
folders that hold them, separated by colons.
"""

import os
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FOLDERS = [
    Path(os.environ["FERRULE_TOOLCHAIN"], "targets/x86_64-linux/include"),
    *map(Path, filter(None, os.environ.get("NVIDIA_INCLUDE", "").split(":"))),
]
# cuda.h now means its second version, which the drivers before CUDA 12.8 lack.
OLDER_SYMBOLS = {"cuEventElapsedTime"}
TYPE_WORDS = {"char", "short", "int", "long", "unsigned", "void", "float"}


def read(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*|\\\n", " ", path.read_text(), flags=re.DOTALL)


def read_nvidias(names):
    paths = [next((folder / name for folder in FOLDERS if (folder / name).exists()), None) for name in names]
    if None in paths:
        pytest.skip(f"NVIDIA_INCLUDE has no {names[paths.index(None)]}")
    return "\n".join(map(read, paths))


def type_of(parameter, is_named):
    """Its words and stars. A constant value is a value, and an array is a pointer."""
    words = re.findall(r"\w+|\*", parameter)
    if is_named and len(words) > 1 and words[-1] not in TYPE_WORDS:
        words.pop()
    words += ["*"] * parameter.count("[")
    return words if "*" in words else [word for word in words if word != "const"]


@pytest.mark.parametrize(
    ("ours", "prefixes", "theirs"),
    [
        ("driver.h", ("cu", "CU"), ["cuda.h"]),
        ("libraries.h", ("cublas", "CUBLAS", "CUDA"), ["cublas_api.h", "cublasLt.h", "library_types.h"]),
        ("libraries.h", ("cudnn", "CUDNN"), ["cudnn_graph.h", "cudnn_ops.h", "cudnn_cnn.h"]),
    ],
    ids=["driver", "cuBLAS", "cuDNN"],
)
def test_symbols_signatures_and_values(ours, prefixes, theirs):
    declared, header = read(HERE / ours), read_nvidias(theirs)
    functions = [row for row in re.findall(r'V\((\w+), "(\w*)",([^)]*)\)', declared) if row[0].startswith(prefixes)]
    values = [row for row in re.findall(r"\b([A-Z]\w+) = (-?\d+)", declared) if row[0].startswith(prefixes)]
    assert len(functions) > 5 and len(values) > 5

    for name, suffix, parameters in functions:
        renamed = re.search(rf"#\s*define {name}\s+(?:\w+\()?(\w+)", header)
        assert name + suffix == (renamed[1] if renamed and name not in OLDER_SYMBOLS else name)
        spellings = "|".join([name, name + suffix, *re.findall(rf"#\s*define (\w+)\s+{name}\b", header)])
        prototype = re.search(rf"API\s+(?:{spellings})\s*\(([^)]*)\)", header)[1]
        assert [type_of(each, False) for each in parameters.split(",")] == [
            type_of(each, True) for each in prototype.split(",")
        ], name
    for name, value in values:
        assert int(value) == int(
            re.search(rf"\b{name}(?: CUDNN_DEPRECATED_ENUM)?\s*=?\s*(-?(?:0x)?[\da-fA-F]+)\b", header)[1], 0
        ), name
