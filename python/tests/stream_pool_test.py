import contextlib
import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import ferrule
import numpy as np
import pytest
from ferrule import HostQueue, Stream
from programs import GPU_PLATFORM, add_fed, held_up

PLATFORM = GPU_PLATFORM or "cpu"
# On a machine with fewer GPUs, the same one stands for several.
DEVICES = (ferrule.devices(PLATFORM) * 3)[:3]
two_devices = pytest.mark.skipif(DEVICES[0] == DEVICES[1], reason="needs two devices")


@pytest.fixture(autouse=True)
def on_the_first_device():
    with DEVICES[0]:
        yield


def test_a_stream_is_a_handle():
    source = Stream(DEVICES[1], priority=-1)
    other = copy.copy(source)
    assert other == source and len({source, other}) == 1
    del source
    assert (other.platform, other.device, other.priority) == (PLATFORM, DEVICES[1], -1)
    assert other.query()
    assert repr(other).startswith(f"Stream({PLATFORM}:{DEVICES[1].ordinal}, priority=-1")


def test_priorities_are_clamped():
    assert Stream.priority_range() == (1, -1)
    asked = [10**30, 1, 0, -1, -(10**30), True, False]
    assert [Stream(priority=each).priority for each in asked] == [1, 1, 0, -1, -1, -1, 0]


def test_each_pool_goes_round_its_own_32_queues():
    seen = {ferrule.default_stream(device) for device in DEVICES[:2]}
    for device in DEVICES[:2]:
        for priority in (1, 0, -1):
            streams = [Stream(device, priority) for _ in range(64)]
            assert streams[:32] == streams[32:]
            seen.update(streams)
            assert ferrule.current_device() == DEVICES[0]
    assert len(seen) == len(set(DEVICES[:2])) * (3 * 32 + 1)


def test_what_is_current_belongs_to_the_thread():
    both_set = threading.Barrier(2)

    def take(device):
        ferrule.set_stream(Stream(DEVICES[0]))
        ferrule.set_device(device)
        both_set.wait()
        assert ferrule.current_device() == device
        return ferrule.current_stream(DEVICES[0])

    with Stream() as mine, ThreadPoolExecutor(2) as pool:
        assert len({mine, *pool.map(take, DEVICES[1:3])}) == 3
        assert ferrule.current_stream() == mine


def test_guards_restore_what_they_found():
    with Stream(DEVICES[1]) as outer:
        with DEVICES[2]:
            with pytest.raises(KeyError), Stream(DEVICES[1]) as inner:
                assert ferrule.current_stream() == inner
                raise KeyError
            assert ferrule.current_device() == DEVICES[2]
        assert ferrule.current_stream() == outer
    assert ferrule.current_device() == DEVICES[0]
    assert ferrule.current_stream(DEVICES[1]) == ferrule.default_stream(DEVICES[1])


def test_copies_are_asynchronous_and_complete_once_the_device_is_synchronised():
    source = np.arange(1 << 19, dtype=np.float32)
    with Stream(priority=1) as low, held_up(low):
        array = ferrule.device_put(source, non_blocking=True)
        assert not low.query() and not array.is_ready()
    DEVICES[0].synchronize()
    assert low.query() and array.is_ready()
    back = np.zeros_like(source)
    with Stream(priority=-1) as high, held_up(high):
        copied = array.copy_to_host(back)
        del array
        ferrule.device_put(-source)
        assert not back.any()
    DEVICES[0].synchronize()
    assert copied.query() and np.array_equal(back, source)


def test_events_order_streams_and_tell_the_time():
    first, second, log, start = Stream(), Stream(DEVICES[1]), [], ferrule.Event()
    start.record(first)
    with held_up(first):
        first.add_callback(lambda: log.append(1))
        second.wait_stream(first)
        end = second.add_callback(lambda: log.append(2))
        with pytest.raises(ferrule.Timeout):
            end.synchronize(timeout=0.002)
        with pytest.raises(ferrule.Error, match="until it has happened"):
            start.elapsed_time(end)
    end.synchronize()
    assert log == [1, 2]
    assert start.elapsed_time(end) >= 2


def test_an_error_reaches_its_own_event_and_the_stream_goes_on():
    stream, log = Stream(), []
    failed = stream.add_callback(lambda: 1 / 0)
    deadlocked = stream.add_callback(stream.synchronize)
    stream.add_callback(lambda: log.append(1)).synchronize()
    with pytest.raises(ferrule.Error, match="ZeroDivisionError"):
        failed.synchronize()
    with pytest.raises(ferrule.Error, match="its own stream"):
        deadlocked.synchronize()
    assert log == [1]


def failing_run():
    """It is fed the wrong shape."""
    DEVICES[0].clear_feeds()
    DEVICES[0].infeed(np.float32(0))
    return ferrule.compile(add_fed(), PLATFORM)(np.int32(0))


def join_and_synchronize(stream):
    (other := Stream()).wait_stream(stream)
    try:
        other.synchronize()
    finally:
        with contextlib.suppress(ferrule.Error):  # A summary of several failures does not speak for each.
            stream.synchronize()


@pytest.mark.parametrize("has_ended", [False, True])
@pytest.mark.parametrize(
    "synchronize",
    [
        Stream.synchronize,
        lambda s: s.device.synchronize(),
        lambda s: s.record_event().synchronize(),
        join_and_synchronize,
    ],
)
def test_synchronize_reports_failed_work_once(synchronize, has_ended):
    with Stream() as stream:
        failing_run().copy_to_host(np.zeros((), np.int32))
        last = stream.add_callback(lambda: None)
    if has_ended:
        last.synchronize()
    with pytest.raises(ferrule.Error, match=r"expected s32\[\].*1 more failed"):
        synchronize(stream)
    DEVICES[0].synchronize()
    assert DEVICES[0].clear_feeds() == 1


def test_synchronize_leaves_out_what_was_reported_or_cancelled_but_not_what_fails_later():
    with Stream() as stream:
        failed = failing_run()
        stream.add_callback(lambda: None).synchronize()
        with Stream(), pytest.raises(ferrule.Error):
            failed.copy_to_host(np.zeros((), np.int32)).synchronize()
        with held_up(stream):
            stream.add_callback(print)
            stream.cancel()
        stream.synchronize()
        failed.copy_to_host(np.zeros((), np.int32))
    with pytest.raises(ferrule.Error, match="expected s32"):
        stream.synchronize()
    assert DEVICES[0].clear_feeds() == 1


def test_a_device_reports_the_failures_of_all_its_streams_even_after_a_timeout():
    first, second, slow = Stream(), Stream(), Stream()
    first.add_callback(lambda: 1 / 0)
    second.add_callback(lambda: [][0])
    with held_up(slow), pytest.raises(ferrule.Timeout):
        DEVICES[0].synchronize(timeout=0.01)
    with pytest.raises(ferrule.Error) as caught:
        DEVICES[0].synchronize()
    assert "ZeroDivisionError" in str(caught.value) and "IndexError" in str(caught.value)


@two_devices
def test_external_streams_of_two_devices_give_back_their_queues():
    queues = [HostQueue(priority=-1), HostQueue()]
    with Stream.external(queues[0], DEVICES[0]), Stream.external(queues[1], DEVICES[1]):
        current = [ferrule.current_stream(device) for device in DEVICES[:2]]
    assert current[0].queue is queues[0] and current[1].queue is queues[1]
    assert [stream.priority for stream in current] == [-1, 0]
    assert Stream().queue is None


def test_device_wide_waits_leave_an_external_queue_alone_and_its_owner_may_drop_it():
    queue = HostQueue()
    with Stream.external(queue):
        with held_up(ferrule.current_stream()):
            del queue
            with Stream():
                DEVICES[0].synchronize()
            array = ferrule.device_put(np.int32(5), non_blocking=True)
        assert int(array) == 5


def test_identity_is_the_queues_address():
    queue = HostQueue()
    assert Stream.external(queue) == Stream.external(queue) != Stream.external(copy.copy(queue))
