import ferrule
import numpy as np
import pytest
from programs import GPU_PLATFORM, PLATFORMS, echo, loop

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=[GPU_PLATFORM] if GPU_PLATFORM else PLATFORMS)
def device(request):
    with ferrule.devices(request.param)[:2][-1] as device:
        yield device
    assert device.clear_feeds() == 0


def start(text, device, trips):
    return ferrule.compile(text, device.platform)(np.uint32(trips))


@pytest.mark.parametrize(
    ("shape", "value"),
    [
        ("f32[2,3]{0,1}", np.asfortranarray(MATRIX)),
        ("f32[0,3]", MATRIX[:0]),
        ("s32[3000000]", np.arange(3_000_000, dtype=np.int32)),
        ("()", ()),
        ("(s8[], (f32[3,2], (), f64[]), pred[1])", (np.int8(3), (MATRIX.T, (), np.float64(2)), np.ones(1, bool))),
    ],
    ids=["layout", "empty", "large", "empty tuple", "nested"],
)
def test_values_come_back_unchanged(device, shape, value):
    trips = start(echo(shape), device, 3)
    for _ in range(3):
        device.infeed(value)
    for description in (shape, value, shape):
        np.testing.assert_equal(device.outfeed(description), value)
    assert int(trips) == 3


def test_feeds_inside_a_conditional(device):
    branches = """
      send {
        pair = (u32[], token[]) parameter(0)
        value = u32[] get-tuple-element(pair), index=0
        before = token[] get-tuple-element(pair), index=1
        fed = (u32[], token[]) infeed(before)
        extra = u32[] get-tuple-element(fed), index=0
        between = token[] get-tuple-element(fed), index=1
        sum = u32[] add(value, extra)
        ROOT after = token[] outfeed(sum, between), outfeed_shape=u32[]
      }
      skip { ROOT before = token[] parameter(0) }"""
    step = """
        bit = u32[] constant(1)
        low = u32[] and(i, bit)
        odd = pred[] convert(low)
        pair = (u32[], token[]) tuple(i, before)
        after = token[] conditional(odd, pair, before), true_computation=send, false_computation=skip"""
    for extra in (100, 200, 300):
        device.infeed(np.uint32(extra))
    assert int(start(loop(step, branches), device, 6)) == 6
    assert [device.outfeed("u32[]") for _ in range(3)] == [101, 203, 305]


def test_a_full_outfeed_holds_the_program_back(device):
    trips = start(loop("after = token[] outfeed(i, before), outfeed_shape=u32[]"), device, 1500)
    with pytest.raises(ferrule.Timeout):
        trips.block_until_ready(timeout=0.05)
    assert [device.outfeed("u32[]") for _ in range(1500)] == list(range(1500))
    assert int(trips) == 1500


def test_waits_time_out(device):
    with pytest.raises(ferrule.Timeout, match=f"outfeed of device {device.ordinal}"):
        device.outfeed("f32[]", timeout=0.001)
    with pytest.raises(ferrule.Timeout, match=f"infeed of device {device.ordinal}"):
        while True:
            device.infeed(MATRIX, timeout=0)
    assert device.clear_feeds() == 1024


def test_a_wrong_shape_names_both_and_loses_nothing(device):
    device.infeed(MATRIX)
    with pytest.raises(ferrule.Error, match=r"s32\[4\].*f32\[2,3\]"):
        start(echo("s32[4]"), device, 1).block_until_ready()
    start(echo("f32[2,3]"), device, 1).block_until_ready()
    with pytest.raises(ferrule.Error, match=r"f32\[3,2\].*f32\[2,3\]"):
        device.outfeed(MATRIX.T)
    assert np.array_equal(device.outfeed(MATRIX), MATRIX)


def test_a_blocked_program_can_be_cancelled(device):
    trips = start(echo("f32[2,3]"), device, 2)
    device.infeed(MATRIX)
    device.outfeed(MATRIX)
    ferrule.current_stream(device).cancel()
    with pytest.raises(ferrule.Error, match="ancel"):
        trips.block_until_ready()


def test_refuses_what_is_not_a_value_or_a_shape(device):
    endless = []
    endless.append(endless)
    for bad in (endless, "text", (MATRIX, object())):
        with pytest.raises(ferrule.Error):
            device.infeed(bad)
    for bad in (endless, "f32[", 3, np.array(["a"])):
        with pytest.raises(ferrule.Error):
            device.outfeed(bad)
