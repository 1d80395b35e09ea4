"""What the tests of the command line share."""

import contextlib
import io
import os
import sys
from typing import NamedTuple
from unittest import mock

from ferrule import cli

# A product for the library, a fusion with tasks, and a loop of 50 trips with a cheap and a dear inlined kernel. The
# reversal ties its elements together, so that threads cannot share it.
MIXED = """HloModule mixed
more {
  s = (s32[], f32[2048]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  n = s32[] constant(50)
  ROOT go_on = pred[] compare(i, n), direction=LT
}
step {
  s = (s32[], f32[2048]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  v = f32[2048] get-tuple-element(s), index=1
  one = s32[] constant(1)
  next = s32[] add(i, one)
  turned = f32[2048] reverse(v), dimensions={0}
  waves = f32[2048] sine(turned), metadata={source_file="model.py" source_line=30}
  ROOT t = (s32[], f32[2048]) tuple(next, waves)
}
ENTRY main {
  x = f32[256,64] parameter(0)
  w = f32[64,512] parameter(1)
  v = f32[2048] parameter(2)
  product = f32[256,512] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0},
      metadata={op_name="jit(f)/dot" source_file="model.py" source_line=10}
  squashed = f32[256,512] tanh(product), metadata={source_file="model.py" source_line=20}
  flipped = f32[512,256] transpose(squashed), dimensions={1,0}
  zero = s32[] constant(0)
  start = (s32[], f32[2048]) tuple(zero, v)
  loop = (s32[], f32[2048]) while(start), condition=more, body=step
  last = f32[2048] get-tuple-element(loop), index=1
  ROOT both = (f32[512,256], f32[2048]) tuple(flipped, last)
}"""


class Ended(NamedTuple):
    status: int | str | None
    out: str
    err: str


def ferrule_command(*words: object) -> Ended:
    """Runs it in this process, which spares each case Python's start."""
    for name in [name for name in sys.modules if name.startswith("ferrule.cli._")]:
        if hasattr(sys.modules[name], "FLAGS"):
            del sys.modules[name]
    out, err = io.StringIO(), io.StringIO()
    arguments = mock.patch.object(sys, "argv", ["ferrule", *map(str, words)])
    with arguments, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            cli.main()
        except SystemExit as ending:
            return Ended(ending.code, out.getvalue(), err.getvalue())


def succeed(*words: object) -> str:
    ended = ferrule_command(*words)
    assert ended.status == 0, ended.err
    return ended.out


def child_environment(**variables: str) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
