"""From a program's text to an executable."""

import os

from ferrule import _core
from ferrule._files import read_with


def compile(
    program: str | os.PathLike[str] | _core.Computation,
    platform: str = "cpu",
    *,
    dump_to: str | os.PathLike[str] | None = None,
    instruction_set: str | None = None,
    flush_subnormals: bool = False,
) -> _core.Executable:
    """Compiles HLO or StableHLO. Raises `ferrule.Error`, with the line and column, for a bad program.

    Args:
        program: The text, a `pathlib.Path` to it, or what `ferrule.builder` has built.
        platform: "cpu", "cuda", "cuda_sim" or "interpreter".
        dump_to: A folder for the program after each pass, the generated code and each phase's time.
        instruction_set: "avx512", "avx2" or "baseline"; for a GPU, "sm_80" and the like. The default is the best that
            the machine has.
        flush_subnormals: Whether subnormal operands and results count as zero.
    """
    options = (platform, os.fsencode(dump_to or ""), instruction_set or "", flush_subnormals)
    if isinstance(program, _core.Computation):
        return _core.compile(program, *options)
    if isinstance(program, str):
        return _core.compile(program.encode(errors="surrogatepass"), *options)
    if not isinstance(program, os.PathLike):
        raise _core.Error(f"a program must be text, a path or a Computation, not {type(program).__name__}")
    return read_with(program, lambda text: _core.compile(text, *options))
