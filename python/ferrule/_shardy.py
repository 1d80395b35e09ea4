"""Has Shardy, in jaxlib, say how each value of a program is cut, and answers the calls that wait to hear that."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src import custom_partitioning, sharding_impls
from jax._src.interpreters import mlir as mlir_internals
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import sdy
from jax.interpreters import mlir
from jaxlib import xla_client

from ferrule._mlir import operations, replace

# Shardy sees through a call, but not through a composite. So each goes in as a call with this attribute.
_COMPOSITE = "ferrule.composite"
_SHARDING = "sdy.sharding"
# Some versions write these around an unreduced array. They change only how it is cut.
_COLLECTIVES = ["sdy.all_reduce", "sdy.reduce_scatter", "sdy.sharded_to_unreduced", "sdy.replicated_to_unreduced"]
_Spec = list[tuple[str, ...]]  # The axes that cut each dimension. Those after its end are whole.

# By the key that JAX writes into the program, which only XLA's own partitioner can decode.
_inspections: weakref.WeakValueDictionary[bytes, Callable[[Any], None]] = weakref.WeakValueDictionary()


def watch_for_inspections() -> None:
    """Keeps the callbacks of `jax.debug.inspect_array_sharding` from now on."""
    encode = xla_client.encode_inspect_sharding_callback

    def encode_and_keep(callback: Callable[[Any], None]) -> bytes:
        key: bytes = encode(callback)
        _inspections[key] = callback
        return key

    xla_client.encode_inspect_sharding_callback = encode_and_keep


def is_sharded(module: Any) -> bool:
    attributes = module.operation.attributes
    return "mhlo.num_partitions" in attributes and attributes["mhlo.num_partitions"].value != 1


def propagate(module: Any) -> None:
    """Gives each value of a program for several partitions the sharding that it would get on XLA."""
    if not is_sharded(module):
        return
    with module.context, ir.Location.unknown():
        for op in operations(module, "stablehlo.composite"):
            own = {name: op.attributes[name] for name in op.attributes}
            call = {"callee": own.pop("decomposition"), _COMPOSITE: ir.DictAttr.get(own)}
            replace(op, "func.call", call)
        passmanager.PassManager.parse("builtin.module(sdy-propagation-pipeline)").run(module.operation)
        for op in operations(module, *_COLLECTIVES):
            replace(op, "sdy.reshard", {"sharding": op.attributes["out_sharding"]})
        for op in operations(module, "func.call", "stablehlo.custom_call"):
            own = {name: op.attributes[name] for name in op.attributes}
            if _COMPOSITE in own:
                own |= {entry.name: entry.attr for entry in own.pop(_COMPOSITE)}
                own["decomposition"] = own.pop("callee")
                replace(op, "stablehlo.composite", own)
            elif op.name == "stablehlo.custom_call" and (answer := _ANSWERS.get(own["call_target_name"].value)):
                answer(module, op, own["backend_config"].value_bytes)
            elif _SHARDING in own and "num_batch_dims" in own.get("mhlo.frontend_attributes", ()):
                _cut_batch(module, op, int(own["mhlo.frontend_attributes"]["num_batch_dims"].value))


def _mesh(module: Any) -> tuple[str, Any]:
    """The name of the mesh that has axes, and the mesh. JAX writes only one."""
    for op in module.body.operations:
        if op.operation.name == "sdy.mesh" and (axes := [sdy.MeshAxisAttr(a) for a in sdy.MeshAttr(op.mesh).axes]):
            return op.sym_name.value, jax.sharding.AbstractMesh(
                tuple(a.size for a in axes), tuple(a.name for a in axes)
            )
    raise ValueError("a program with a custom partitioning or an inspected sharding needs a mesh")


def _sharding_attribute(value: Any) -> Any:
    """None if the value is whole."""
    if isinstance(value, ir.BlockArgument):
        op, number = value.owner.owner.operation, value.arg_number
        if op.name == "func.func":
            attributes: Any = op.attributes
            stated = attributes["arg_attrs"][number] if "arg_attrs" in attributes else []
            return next((entry.attr for entry in stated if entry.name == _SHARDING), None)
    else:
        op, number = value.owner.operation, value.result_number
    if op.name == "sdy.reshard":
        return op.attributes["sharding"]
    name = "out_shardings" if op.name == "sdy.manual_computation" and isinstance(value, ir.OpResult) else _SHARDING
    return sdy.TensorShardingPerValueAttr(op.attributes[name]).shardings[number] if name in op.attributes else None


def _spec(value: Any) -> _Spec:
    attribute = _sharding_attribute(value)
    spec: _Spec = []
    for dimension in sdy.TensorShardingAttr(attribute).dimension_shardings if attribute else []:
        axes = [sdy.AxisRefAttr(axis) for axis in sdy.DimensionShardingAttr(dimension).axes]
        # JAX has no name for a part of an axis.
        spec.append(() if any(axis.sub_axis_info for axis in axes) else tuple(axis.name for axis in axes))
    return spec


def _hlo_sharding(value: Any, mesh: Any) -> Any:
    return jax.NamedSharding(mesh, jax.P(*_spec(value)))._to_xla_hlo_sharding(value.type.rank)


def _inspect(module: Any, op: Any, key: bytes) -> None:
    if callback := _inspections.pop(key, None):
        callback(_hlo_sharding(op.results[0], _mesh(module)[1]))
    op.erase()


def _partition(module: Any, op: Any, key: bytes) -> None:
    """Replaces a `custom_partitioning` by the user's program for each shard."""
    _, mesh = _mesh(module)
    dtypes = {
        str(make()): dtype for dtype, make in mlir_internals._dtype_to_ir_type.items() if dtype != jax.dtypes.float0
    }

    def shapes(values: Any) -> list[Any]:
        return [xla_client.Shape.array_shape(dtypes[str(v.type.element_type)], v.type.shape) for v in values]

    def specs(shardings: list[Any]) -> list[_Spec]:
        parsed = (sharding_impls.parse_flatten_op_sharding(sharding, mesh)[0] for sharding in shardings)
        return [[(entry,) if isinstance(entry, str) else entry or () for entry in spec] for spec in parsed]

    result = xla_client.Shape.tuple_shape(shapes(op.results))
    bytecode, inputs, outputs = custom_partitioning._custom_partitioning_partition(
        shapes(op.operands),
        [_hlo_sharding(operand, mesh) for operand in op.operands],
        result,
        xla_client.HloSharding.tuple_sharding(result, [_hlo_sharding(value, mesh) for value in op.results]),
        key,
    )
    name = mlir.merge_mlir_modules(module, "partitioned", ir.Module.parse(bytecode))
    shardings = specs(inputs), specs(outputs.tuple_elements())
    callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
    _call_on_shards(module, op, ("func.call", callee), shardings, mesh.axis_names)


def _cut_batch(module: Any, op: Any, batch_rank: int) -> None:
    """Has each partition call LAPACK, or another handler that takes a batch, on its own part of that."""
    sizes = _mesh(module)[1].shape
    spec = [
        axes if extent % math.prod(sizes[axis] for axis in axes) == 0 else ()
        for axes, extent in zip(_spec(op.results[0]), op.results[0].type.shape[:batch_rank], strict=False)
    ]
    if used := [axis for axis in sizes if any(axis in axes for axes in spec)]:
        attributes = {name: op.attributes[name] for name in op.attributes if not name.startswith("sdy.")}
        _call_on_shards(module, op, (op.name, attributes), ([spec] * len(op.operands), [spec] * len(op.results)), used)


def _call_on_shards(
    module: Any, op: Any, inner: tuple[str, dict[str, Any]], specs: tuple[list[_Spec], list[_Spec]], axes: Sequence[str]
) -> None:
    """Replaces `op` by a region in which the operation `inner` takes and gives shards. `specs` are those of both."""
    mesh_name, mesh = _mesh(module)

    def describe(values: Any, specs: list[_Spec]) -> tuple[Any, list[Any]]:
        shardings, types = [], []
        for value, spec in zip(values, specs, strict=True):
            each = [*spec, *[()] * (value.type.rank - len(spec))]
            dimensions = [sdy.DimensionShardingAttr.get(list(map(sdy.AxisRefAttr.get, names)), True) for names in each]
            shardings.append(sdy.TensorShardingAttr.get(ir.FlatSymbolRefAttr.get(mesh_name), dimensions))
            pieces = [math.prod(mesh.shape[name] for name in names) for names in each]
            shape = [extent // count for extent, count in zip(value.type.shape, pieces, strict=True)]
            types.append(ir.RankedTensorType.get(shape, value.type.element_type))
        return sdy.TensorShardingPerValueAttr.get(shardings), types

    (inputs, input_types), (outputs, output_types) = describe(op.operands, specs[0]), describe(op.results, specs[1])
    manual = sdy.ManualAxesAttr.get([ir.StringAttr.get(axis) for axis in axes])
    attributes = {"in_shardings": inputs, "out_shardings": outputs, "manual_axes": manual}
    with op.location:
        body = replace(op, "sdy.manual_computation", attributes, regions=1).regions[0].blocks.append(*input_types)
        with ir.InsertionPoint(body):
            made = ir.Operation.create(inner[0], output_types, list(body.arguments), inner[1])
            ir.Operation.create("sdy.return", operands=list(made.results))


_ANSWERS = {"InspectSharding": _inspect, "CustomSPMDPartitioning": _partition}
