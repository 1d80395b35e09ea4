"""Collectives over host devices, against a model in NumPy."""

import functools
import itertools
import threading

import ferrule
import ml_dtypes
import numpy as np
import pytest
from programs import PLATFORMS, module

TYPES = {
    "pred": np.bool_,
    "s4": ml_dtypes.int4,
    "s8": np.int8,
    "u16": np.uint16,
    "s32": np.int32,
    "u64": np.uint64,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
}

on_each_platform = pytest.mark.parametrize("platform", PLATFORMS)


def braces(groups):
    return str([list(map(int, group)) for group in groups]).replace("[", "{").replace("]", "}")


def reducer(kind, operation="add", name="combine"):
    return f"{name} {{ a = {kind}[] parameter(0)  b = {kind}[] parameter(1)  ROOT r = {operation}(a, b) }}\n"


def run(text, inputs, platform="cpu"):
    results = ferrule.compile(text, platform).run_replicated([[x] for x in inputs])
    return [tuple(map(np.asarray, r)) if isinstance(r, tuple) else np.asarray(r) for r in results]


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
    assert actual.tobytes() == expected.tobytes()


def random_arrays(count, shape, dtype=np.float32):
    """Their magnitudes differ, so a sum in another order has other bits."""
    rng = np.random.default_rng(count)
    if np.issubdtype(dtype, np.complexfloating):
        return list((rng.integers(-3, 4, (count, *shape)) + 1j * rng.integers(1, 4, (count, *shape))).astype(dtype))
    if dtype in (np.float32, np.float64):
        return list((rng.normal(size=(count, *shape)) * 10.0 ** rng.integers(-3, 4, (count, *shape))).astype(dtype))
    return list(
        rng.integers(0 if dtype == np.bool_ else -7, 2 if dtype == np.bool_ else 8, (count, *shape)).astype(dtype)
    )


@on_each_platform
@pytest.mark.parametrize(("count", "size"), [(1, 1), (2, 2), (4, 4), (4, 2), (8, 8), (8, 4), (4, 1)])
@pytest.mark.parametrize("rows", [3, 1100])  # Devices take turns on one thread, or each has one and does a slice.
def test_each_collective_matches_the_model(platform, count, size, rows):
    groups = np.random.default_rng(size).permutation(count).reshape(-1, size).tolist()
    pairs = [pair for group in groups for pair in itertools.pairwise(group)]
    ring = [(a, b) for group in groups for a, b in zip(group, np.roll(group, -1), strict=True)]
    among = f"replica_groups={braces(groups)}"
    text = module(
        f"""x = f32[{rows},8] parameter(0)
        sum = all-reduce(x), {among}, to_apply=combine
        gathered = all-gather(x), {among}, dimensions={{1}}
        scattered = reduce-scatter(x), {among}, dimensions={{1}}, to_apply=combine
        exchanged = all-to-all(x), {among}, dimensions={{1}}
        shifted = collective-permute(x), source_target_pairs={braces(pairs)}
        rotated = collective-permute(x), source_target_pairs={braces(ring)}
        sent = collective-broadcast(x), replica_groups={braces(groups[:1])}
        ROOT all = tuple(sum, gathered, scattered, exchanged, shifted, rotated, sent, u32[] replica-id())""",
        f", replica_count={count}",
        reducer("f32"),
    )
    x = random_arrays(count, (rows, 8))
    zeros = np.zeros_like(x[0])
    results = run(text, x, platform)
    for group in groups:
        members = [x[device] for device in group]
        total = functools.reduce(np.add, members)
        for i, device in enumerate(group):
            expected = (
                total,
                np.concatenate(members, 1),
                np.split(total, size, 1)[i],
                np.concatenate([np.split(member, size, 1)[i] for member in members], 1),
                members[i - 1] if i > 0 else zeros,
                members[i - 1],
                members[0] if group == groups[0] else zeros,
                np.array(device, np.uint32),
            )
            for actual, wanted in zip(results[device], expected, strict=True):
                assert_same_bits(actual, wanted)


@on_each_platform
@pytest.mark.parametrize("kind", TYPES)
def test_every_type_is_reduced_and_moved(platform, kind):
    dtype = TYPES[kind]
    operations = {"add": np.add, "multiply": np.multiply}
    if kind != "c64":
        operations |= {"maximum": np.maximum, "minimum": np.minimum}
    if np.dtype(dtype).kind in "biu":
        operations |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    body = "".join(f"r_{name} = all-reduce(x), to_apply=f_{name}\n" for name in operations)
    body += f"ROOT all = tuple({kind}[15] all-gather(x), dimensions={{0}}, r_{', r_'.join(operations)})"
    reducers = "".join(reducer(kind, name, f"f_{name}") for name in operations)
    x = random_arrays(3, (5,), dtype)
    expected = [np.concatenate(x), *(functools.reduce(function, x) for function in operations.values())]
    if kind in ("bf16", "f8e4m3fn"):
        expected[1] = sum(value.astype(np.float32) for value in x).astype(dtype)
    for result in run(module(f"x = {kind}[5] parameter(0)\n{body}", ", replica_count=3", reducers), x, platform):
        for actual, wanted in zip(result, expected, strict=True):
            assert (actual.dtype, actual.tolist()) == (dtype, wanted.astype(dtype).tolist())


@on_each_platform
def test_a_narrow_sum_rounds_once(platform):
    text = module("ROOT s = all-reduce(bf16[] parameter(0)), to_apply=combine", ", replica_count=3", reducer("bf16"))
    assert run(text, [np.array(x, ml_dtypes.bfloat16) for x in (256, 1, 1)], platform) == [258] * 3


@on_each_platform
def test_maximum_and_minimum_keep_nans_and_order_zeros(platform):
    body = """x = f32[4] parameter(0)
        ROOT r = tuple(all-reduce(x), to_apply=most, all-reduce(x), to_apply=least)"""
    text = module(body, ", replica_count=2", reducer("f32", "maximum", "most") + reducer("f32", "minimum", "least"))
    most, least = run(text, np.float32([[np.nan, 1, 0, -0.0], [1, np.nan, -0.0, 0]]), platform)[1]
    assert np.isnan([most[:2], least[:2]]).all()
    assert np.signbit([most[2:], least[2:]]).tolist() == [[False, False], [True, True]]


@on_each_platform
def test_any_reducer_is_applied_in_the_order_of_its_group(platform):
    digits = "digits { a = s32[] parameter(0)  ROOT r = add(multiply(a, s32[] constant(10)), s32[] parameter(1)) }"
    body = """x = s32[2] parameter(0)
        uneven = all-reduce(x), replica_groups={{3,0,1},{2}}, to_apply=digits
        pieces = reduce-scatter(x), replica_groups={{1,0},{2,3}}, dimensions={0}, to_apply=digits
        ROOT r = tuple(uneven, pieces)"""
    results = run(module(body, ", replica_count=4", digits), np.int32([[1, 5], [2, 6], [3, 7], [4, 8]]), platform)
    assert [uneven.tolist() for uneven, _ in results] == [[412, 856], [412, 856], [3, 7], [412, 856]]
    assert [piece.item() for _, piece in results] == [65, 21, 34, 78]


@on_each_platform
@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("s32[2] all-gather(x), dimensions={0}", [[0, 3], [1, 4], [2, 5]] * 2),
        (
            "s32[3] all-gather(x), dimensions={0}, channel_id=1, replica_groups={{1},{0}}",
            [[0, 1, 2]] * 3 + [[3, 4, 5]] * 3,
        ),
        (
            "all-gather(x), dimensions={0}, channel_id=1, use_global_device_ids=true,"
            " replica_groups=[2,3]<=[3,2]T(1,0)",
            [[0, 2, 4], [1, 3, 5]] * 3,
        ),
        ("collective-permute(x), channel_id=1, source_target_pairs={{2,0}}", [[2], [0], [0], [5], [0], [0]]),
        ("collective-broadcast(x), replica_groups={{1,0}}", [[3], [4], [5]] * 2),
        ("s32[1] reshape(s32[] convert(u32[] partition-id()))", [[0], [1], [2]] * 2),
        ("s32[1] reshape(s32[] convert(u32[] replica-id()))", [[0]] * 3 + [[1]] * 3),
        ("get-tuple-element(all-to-all(x, negate(x))), index=1", [[3], [4], [5], [-3], [-4], [-5]]),
        ("get-tuple-element(all-reduce(x, negate(x)), to_apply=combine), index=1", [[-3], [-5], [-7]] * 2),
        ("s32[0] all-gather(slice(x), slice={[0:0]}), dimensions={0}", [[]] * 6),
    ],
)
def test_groups_count_replicas_partitions_or_devices(platform, instruction, expected):
    header = ", replica_count=2, num_partitions=3"
    text = module(f"x = s32[1] parameter(0)\nROOT r = {instruction}", header, reducer("s32"))
    assert [r.tolist() for r in run(text, np.arange(6, dtype=np.int32)[:, None], platform)] == expected


def looping(count):
    """Device d goes round its argument's number of times, and in its odd trips averages with its neighbour."""
    computations = (
        reducer("f32")
        + f"""
      with_neighbour {{
        ROOT s = all-reduce(f32[] parameter(0)), replica_groups=[{count // 2},2]<=[{count}], to_apply=combine }}
      alone {{ ROOT x = f32[] parameter(0) }}
      more {{ s = (s32[], f32[]) parameter(0)
        ROOT m = compare(get-tuple-element(s), index=0, s32[] constant(0)), direction=GT }}
      trip {{ s = (s32[], f32[]) parameter(0)
        i = get-tuple-element(s), index=0
        odd = pred[] convert(and(i, s32[] constant(1)))
        step = conditional(odd, f32[] constant(1), f32[] constant(100)),
          true_computation=with_neighbour, false_computation=alone
        ROOT next = tuple(add(i, s32[] constant(-1)), add(get-tuple-element(s), index=1, step)) }}"""
    )
    body = """loop = while(tuple(s32[] parameter(0), f32[] constant(0))), condition=more, body=trip
        ROOT r = get-tuple-element(loop), index=1"""
    return module(body, f", replica_count={count}", computations)


@on_each_platform
def test_groups_go_their_own_ways_through_loops_and_branches(platform):
    trips = np.repeat(np.int32([0, 2, 200, 50]), 2)
    assert run(looping(8), trips, platform) == (trips * 51).tolist()


def test_runs_from_many_threads_do_not_mix():
    executable = ferrule.compile(looping(2))
    devices = ferrule.devices("cpu")
    results = {}

    def work(i):
        pair = [devices[i % 2], devices[1 - i % 2]]
        results[i] = [np.asarray(executable.run_replicated([[np.int32(2 * i)]] * 2, pair)[1]) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[i]) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {i: [102 * i] * 20 for i in range(4)}


@on_each_platform
@pytest.mark.parametrize("trips", [(1, 0), (0, 1)])
def test_a_device_that_ends_early_is_named(platform, trips):
    with pytest.raises(ferrule.Error, match=f"device {trips.index(0)} ended without reaching this collective"):
        run(looping(2), np.int32(trips), platform)


def branching(first, second, reducers=""):
    computations = (
        reducer("f32")
        + reducers
        + "".join(
            f"{name} {{ x = f32[] parameter(0)\n{body} }}\n" for name, body in [("first", first), ("second", second)]
        )
    )
    body = """x = f32[] constant(1)
        picked = conditional(s32[] parameter(0), x, x), branch_computations={first, second}
        ROOT r = all-reduce(picked), to_apply=combine"""
    return module(body, ", replica_count=3", computations)


@on_each_platform
def test_devices_in_different_collectives_get_an_error(platform):
    text = branching("ROOT r = copy(x)", "ROOT r = collective-broadcast(x)")
    with pytest.raises(ferrule.Error, match="device 2 is in another collective"):
        run(text, np.int32([0, 0, 1]), platform)


def gathering(kind, sizes, dimension=0):
    gathered = [3 * size if d == dimension else size for d, size in enumerate(sizes)]
    return f"""y = {kind}{sizes} broadcast({kind}[] convert(x)), dimensions={{}}
        all = {kind}{gathered} all-gather(y), dimensions={{{dimension}}}  ROOT r = copy(x)"""


@on_each_platform
@pytest.mark.parametrize(
    "bodies",
    [
        ("ROOT r = all-reduce(x), to_apply=combine", "ROOT r = all-reduce(x), to_apply=most"),
        ("ROOT r = all-reduce(x), to_apply=less", "ROOT r = all-reduce(x), to_apply=over"),
        ("ROOT r = all-reduce(x), to_apply=less", gathering("f32", [1])),
        (
            "ROOT r = all-reduce(x), to_apply=combine",
            "ROOT r = f32[] convert(all-reduce(bf16[] convert(x)), to_apply=narrow)",
        ),
        ("ROOT r = all-reduce(x), to_apply=combine", "ROOT r = all-reduce(x), channel_id=7, to_apply=combine"),
        (
            "ROOT r = collective-permute(x), source_target_pairs={{0,1},{1,2},{2,0}}",
            "ROOT r = collective-permute(x), source_target_pairs={{0,2},{2,1},{1,0}}",
        ),
        (gathering("f32", [2]), gathering("s32", [2])),
        (gathering("f32", [2, 3]), gathering("f32", [3, 2])),
        (gathering("f32", [2, 2]), gathering("f32", [2, 2], 1)),
    ],
)
def test_collectives_that_move_equal_numbers_of_bytes_are_told_apart(platform, bodies):
    names = {"most": "maximum", "less": "subtract", "over": "divide"}
    reducers = reducer("bf16", name="narrow") + "".join(reducer("f32", names[name], name) for name in names)
    with pytest.raises(ferrule.Error, match="is in another collective"):
        run(branching(*bodies, reducers), np.int32([0, 0, 1]), platform)
    assert len(set(map(float, run(branching(*bodies, reducers), np.int32([1, 1, 1]), platform)))) == 1


@on_each_platform
def test_equal_collectives_in_different_branches_exchange_data(platform):
    text = branching("ROOT r = all-reduce(x), to_apply=combine", "ROOT r = all-reduce(add(x, x)), to_apply=combine")
    assert run(text, np.int32([0, 0, 1]), platform) == [12] * 3


@on_each_platform
@pytest.mark.parametrize("failing", [0, 2])
def test_a_device_that_fails_is_named_and_the_next_run_works(platform, failing):
    ferrule.register_custom_call("fail", lambda _: 1 / 0)
    text = branching("ROOT r = copy(x)", 'ROOT r = f32[] custom-call(x), custom_call_target="fail"')
    with pytest.raises(ferrule.Error, match=f"(?s)device {failing}: .*division by zero"):
        run(text, np.int32(np.arange(3) == failing), platform)
    assert run(text, np.int32([0, 0, 0]), platform) == [3, 3, 3]


@pytest.mark.parametrize("stuck", [0, 1])
def test_a_device_that_stays_away_is_named(monkeypatch, stuck):
    monkeypatch.setenv("FERRULE_COLLECTIVE_TIMEOUT", "0.5")
    text = branching("ROOT r = copy(x)", "ROOT r = get-tuple-element((f32[], token[]) infeed(after-all())), index=0")
    with pytest.raises(ferrule.Timeout, match=rf"gave up waiting for device (\d, )*{stuck}"):
        run(text, np.int32(np.arange(3) == stuck))


def test_a_saved_program_runs_on_chosen_devices_and_takes_donations(tmp_path):
    header = ", replica_count=2, input_output_alias={{}: (0, {})}"
    text = module("ROOT s = all-reduce(f32[2] parameter(0)), to_apply=combine", header, reducer("f32"))
    ferrule.compile(text).save(tmp_path / "sum")
    for platform in PLATFORMS:
        executable = ferrule.load(tmp_path / "sum", platform)
        devices = ferrule.devices(platform)[5:2:-2]
        arrays = [ferrule.device_put(np.float32([i, 1]), device) for i, device in enumerate(devices)]
        results = executable.run_replicated([[x] for x in arrays], devices)
        assert executable.device_count == 2
        assert [(x.device, np.asarray(x).tolist()) for x in results] == [(device, [1, 2]) for device in devices]
        assert all(x.is_deleted() for x in arrays)


def test_wrong_calls_are_refused():
    executable = ferrule.compile(module("ROOT r = s32[] parameter(0)", ", replica_count=2"))
    one, devices = [np.int32(1)], ferrule.devices("cpu")
    for call, message in [
        (lambda: executable(*one), "runs on 2 devices together; use run_replicated"),
        (lambda: executable.run_replicated([one]), "but got arguments for 1"),
        (lambda: executable.run_replicated([one, []]), "takes 1 argument"),
        (lambda: executable.run_replicated([one, 1]), "must be a list or a tuple"),
        (lambda: executable.run_replicated([one, one], devices[:1] * 2), "cpu:0 twice"),
        (lambda: executable.run_replicated([one, one], ferrule.devices("interpreter")[:2]), "of platform cpu"),
        (lambda: executable.run_replicated([[ferrule.device_put(one[0])]] * 2), "is on cpu:0, but .* runs on cpu:1"),
        (lambda: run(module("ROOT r = s32[] parameter(0)", ", replica_count=9"), one * 9), "platform cpu has 8"),
    ]:
        with pytest.raises(ferrule.Error, match=message):
            call()


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("all-reduce(x), replica_groups={{0,4}}, to_apply=combine", "there is no replica 4"),
        ("all-reduce(x), replica_groups={{0,1},{2,1}}, to_apply=combine", "replica 1 twice"),
        ("all-reduce(x), replica_groups={{0,1,2}}, to_apply=combine", "replica 3 is in no group"),
        ("all-reduce(x), replica_groups={{}}, to_apply=combine", "a group is empty"),
        ("all-reduce(x), replica_groups=[2,2]<=[5], to_apply=combine", "not a rearrangement"),
        ("all-reduce(x), use_global_device_ids=true, to_apply=combine", "needs a channel_id"),
        ("all-reduce(s32[] constant(1)), to_apply=combine", "parameter 0 of the computation"),
        ("f32[12] all-gather(x), dimensions={0}", r"a group of 4 cannot turn f32\[6\] into f32\[12\]"),
        ("all-gather(x), dimensions={0}", "must be declared"),
        ("all-gather(x), dimensions={1}", "out of range"),
        ("all-gather(x), dimensions={0}, replica_groups={{0},{1,2,3}}", "differ in size"),
        ("f32[1] reduce-scatter(x), dimensions={0}, to_apply=combine", "a group of 4 cannot turn"),
        ("all-to-all(x), dimensions={0}", "a group of 4 cannot turn"),
        ("all-to-all(x, x)", "needs as many operands"),
        ("collective-permute(x), source_target_pairs={{0,1},{0,2}}", "a source twice"),
        ("collective-permute(x), source_target_pairs={{0,1},{2,1}}", "a target twice"),
        ("collective-permute(x), source_target_pairs={{0,1,2}}", "expected pairs"),
    ],
)
def test_bad_collectives_are_refused(instruction, message):
    text = module(f"x = f32[6] parameter(0)\nROOT r = {instruction}", ", replica_count=4", reducer("f32"))
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(text)


@on_each_platform
def test_stablehlo_with_listed_groups_and_pretty_shardings(platform):
    """As JAX 0.10 writes it. The mesh's devices are in another order, so partition 0 has the last shard."""
    text = """
      module attributes {mhlo.num_partitions = 4 : i32} {
        sdy.mesh @mesh = <["a"=4], device_ids=[3, 2, 1, 0]>
        func.func @main(%x: tensor<4xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>})
            -> (tensor<4xi32>, tensor<4xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"a":(1)2}]>}) {
          %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"a"}]>] out_shardings=[<@mesh, [{"a"}]>]
              manual_axes={"a"} (%y: tensor<1xi32>) {
            %1 = "stablehlo.all_reduce"(%y) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,
                replica_groups = dense<[[0, 1, 2], [3, -1, -1]]> : tensor<2x3xi64>, use_global_device_ids}> ({
            ^bb0(%a: tensor<i32>, %b: tensor<i32>):
              %2 = stablehlo.add %a, %b : tensor<i32>
              stablehlo.return %2 : tensor<i32>
            }) : (tensor<1xi32>) -> tensor<1xi32>
            sdy.return %1 : tensor<1xi32>
          } : (tensor<4xi32>) -> tensor<4xi32>
          %3 = sdy.sharding_constraint %x <@mesh, [{"a":(2)2, ?}p0]> : tensor<4xi32>
          return %0, %3 : tensor<4xi32>, tensor<4xi32>
        }
      }"""
    results = run(text, np.int32([[1], [2], [4], [8]]), platform)
    assert [whole.tolist() for whole, _ in results] == [[8, 7, 7, 7]] * 4
    assert [half.tolist() for _, half in results] == [[2, 1], [2, 1], [8, 4], [8, 4]]
    for old, new, message in [
        ('["a"=4]', '["a"=3]', "each of the module's 4 partitions once"),
        ('[{"a":(1)2}]', '[{"b"}]', "no axis 'b'"),
        ('[{"a":(1)2}]', '[{"a":(1)3}]', "no such part"),
        ('[{"a":(1)2}]', '[{"a", "a"}]', "used twice"),
        ('[{"a":(1)2}]', "[]", "does not have the rank"),
        ('in_shardings=[<@mesh, [{"a"}]>]', "in_shardings=[<@mesh, [{}]>]", "shapes of shards"),
        ('sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>', 'mhlo.sharding = "{devices=[4]<=[4]}"', "use Shardy's"),
    ]:
        with pytest.raises(ferrule.Error, match=message):
            ferrule.compile(text.replace(old, new), platform)


@pytest.mark.parametrize("failing", [0, 1])
def test_a_custom_calls_exception_is_the_cause_on_any_device(failing):
    ferrule.register_custom_call("check", lambda x: x if x != failing else {}[int(x)])
    body = 'x = s32[] parameter(0)  ROOT y = s32[] custom-call(x), custom_call_target="check"'
    with pytest.raises(ferrule.Error, match=f"device {failing}") as caught:
        ferrule.compile(module(body, ", replica_count=2")).run_replicated([[np.int32(0)], [np.int32(1)]])
    assert repr(caught.value.__cause__) == f"KeyError({failing})"
