"""Edits the MLIR that JAX hands over, before the core reads it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

_COLLECTIVES = ["all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter"]


def operations(module: Any, *names: str) -> list[Any]:
    found = []

    def visit(op: Any) -> Any:
        if op.name in names:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def replace(op: Any, name: str, attributes: Mapping[str, Any], regions: int = 0) -> Any:
    """Puts another operation with the same operands and results in its place."""
    types, operands = list(op.results.types), list(op.operands)
    new = ir.Operation.create(
        name, types, operands, dict(attributes), None, regions, op.location, ir.InsertionPoint(op)
    )
    for old_result, new_result in zip(op.results, new.results, strict=True):
        old_result.replace_all_uses_with(new_result)
    op.erase()
    return new


def _collective_attributes(config: dict[str, Any]) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for key, value in config.items():
        name = {"all_gather_dimension": "all_gather_dim", "permutation": "source_target_pairs"}.get(key, key)
        if key == "channel_id":
            attributes["channel_handle"] = stablehlo.ChannelHandle.get(value, 1)
        elif isinstance(value, list):
            attributes[name] = ir.DenseElementsAttr.get(
                np.array(value, np.int64) if value else np.zeros((0, 2), np.int64)
            )
        elif not isinstance(value, bool):
            attributes[name] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
        elif key == "use_global_device_ids" and value:
            attributes[name] = ir.UnitAttr.get()
    return attributes


def finish_collectives_at_once(module: Any) -> None:
    """JAX writes an asynchronous collective as two custom calls. The first becomes the collective itself."""
    with module.context, ir.Location.unknown():
        for op in operations(module, "stablehlo.custom_call"):
            collective, _, phase = op.attributes["call_target_name"].value.rpartition("-")
            if collective in _COLLECTIVES and phase == "done":
                op.result.replace_all_uses_with(op.operands[0])
                op.erase()
            elif collective in _COLLECTIVES and phase == "start":
                config = json.loads(op.attributes["mhlo.frontend_attributes"]["async_collective_config"].value)
                reducers = list(op.attributes["called_computations"]) if "reduce" in collective else []
                name = f"stablehlo.{collective.replace('-', '_')}"
                new = replace(op, name, _collective_attributes(config), len(reducers))
                for region, reducer in zip(new.regions, reducers, strict=True):
                    scalar = ir.RankedTensorType.get([], new.result.type.element_type)
                    block = region.blocks.append(scalar, scalar)
                    with ir.InsertionPoint(block):
                        call = ir.Operation.create("func.call", [scalar], list(block.arguments), {"callee": reducer})
                        stablehlo.return_(list(call.results))
