"""Programs and helpers that the package's tests share."""

import contextlib
import os
import threading
from collections.abc import Iterator

import ferrule

PLATFORMS = ["cpu", "interpreter"]
# The tests of streams and feeds run on this GPU platform instead, if it is set.
GPU_PLATFORM = os.environ.get("FERRULE_TEST_PLATFORM")
DONATE_FIRST = ", input_output_alias={ {}: (0, {}, may-alias) }"


def module(body: str, header: str = "", computations: str = "") -> str:
    return f"HloModule test{header}\n{computations}\nENTRY main {{\n{body}\n}}"


def add(shape: str, header: str = "") -> str:
    return module(f"x = {shape} parameter(0)\ny = {shape} parameter(1)\nROOT sum = {shape} add(x, y)", header)


def loop(step: str, computations: str = "") -> str:
    """Runs `step`, which makes the token `after` from `before` and the counter `i`, until i is the u32 argument."""
    state = "(u32[], u32[], token[])"
    unpack = f"""
        state = {state} parameter(0)
        i = u32[] get-tuple-element(state), index=0
        trips = u32[] get-tuple-element(state), index=1"""
    computations += f"""
      test {{ {unpack}
        ROOT more = pred[] compare(i, trips), direction=NE
      }}
      body {{ {unpack}
        before = token[] get-tuple-element(state), index=2
        {step}
        one = u32[] constant(1)
        next = u32[] add(i, one)
        ROOT again = {state} tuple(next, trips, after)
      }}"""
    entry = f"""
        trips = u32[] parameter(0)
        zero = u32[] constant(0)
        first = token[] after-all()
        start = {state} tuple(zero, trips, first)
        end = {state} while(start), condition=test, body=body
        ROOT count = u32[] get-tuple-element(end), index=0"""
    return module(entry, computations=computations)


def echo(shape: str) -> str:
    """A loop that sends back what it is fed."""
    return loop(f"""
        fed = ({shape}, token[]) infeed(before)
        value = {shape} get-tuple-element(fed), index=0
        between = token[] get-tuple-element(fed), index=1
        after = token[] outfeed(value, between), outfeed_shape={shape}""")


# Squares 3 again and again until it meets the argument, which for an even one is never.
SEARCH = module(
    """
    goal = u32[] parameter(0)
    three = u32[] constant(3)
    start = (u32[], u32[]) tuple(three, goal)
    end = (u32[], u32[]) while(start), condition=test, body=body
    ROOT found = u32[] get-tuple-element(end), index=0""",
    computations="""
    test {
      state = (u32[], u32[]) parameter(0)
      x = u32[] get-tuple-element(state), index=0
      goal = u32[] get-tuple-element(state), index=1
      ROOT more = pred[] compare(x, goal), direction=NE
    }
    body {
      state = (u32[], u32[]) parameter(0)
      x = u32[] get-tuple-element(state), index=0
      goal = u32[] get-tuple-element(state), index=1
      square = u32[] multiply(x, x)
      ROOT again = (u32[], u32[]) tuple(square, goal)
    }""",
)


def add_fed(header: str = "") -> str:
    """Adds an s32 from the infeed to its argument."""
    body = """
        x = s32[] parameter(0)
        fed = (s32[], token[]) infeed(token[] after-all())
        y = s32[] get-tuple-element(fed), index=0
        ROOT sum = s32[] add(x, y)"""
    return module(body, header)


def slow_to_compile(levels: int = 18) -> str:
    """Calls that unfold into 2**levels products and as many sines. That takes minutes."""
    head = "{ x = f32[3,3] parameter(0)\n"
    dot = "dot(sine(x), x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    return f"f0 {head} y = f32[3,3] {dot} }}\n" + "".join(
        f"f{i + 1} {head} y = call(x), to_apply=f{i}\nz = call(y), to_apply=f{i} }}\n" for i in range(levels)
    )


@contextlib.contextmanager
def held_up(stream: ferrule.Stream) -> Iterator[None]:
    """Nothing that is queued on `stream` inside the block starts before its end."""
    gate = threading.Event()
    stream.add_callback(gate.wait)
    try:
        yield
    finally:
        gate.set()
