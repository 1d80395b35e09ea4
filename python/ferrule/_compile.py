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
        program: The text, what `ferrule.builder` has built, or a `pathlib.Path`. The file may also hold StableHLO
            bytecode, a serialized `jax.export` artifact, an HLO proto or a saved executable.
        platform: "cpu", "cuda", "cuda_sim" or "interpreter".
        dump_to: A folder for the program after each pass, the generated code and each phase's time.
        instruction_set: "avx512", "avx2", "baseline" or "neon"; for a GPU, "sm_80" and the like. The default is the
            best that the machine has.
        flush_subnormals: Whether subnormal operands and results count as zero.
    """

    def compile_source(source: bytes | _core.Computation, was_flushed: bool = False) -> _core.Executable:
        flushes = flush_subnormals or was_flushed
        return _core.compile(source, platform, os.fsencode(dump_to or ""), instruction_set or "", flushes)

    if isinstance(program, _core.Computation):
        return compile_source(program)
    if isinstance(program, str):
        return compile_source(program.encode(errors="surrogatepass"))
    if not isinstance(program, os.PathLike):
        raise _core.Error(f"a program must be text, a path or a Computation, not {type(program).__name__}")
    from ferrule._formats import decode  # Which would slow every start.

    return read_with(program, lambda contents: compile_source(*decode(contents)))
