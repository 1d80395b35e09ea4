#include "xla/backends/cpu/passes/pipeline.h"

#include <functional>

#include "xla/backends/cpu/passes/assign_layouts.h"
#include "xla/backends/cpu/passes/double_buffer.h"
#include "xla/backends/cpu/passes/fuse_tiles.h"
#include "xla/backends/cpu/passes/fusible_pieces.h"
#include "xla/backends/cpu/passes/library_calls.h"
#include "xla/backends/cpu/passes/library_rewriter.h"
#include "xla/backends/cpu/passes/minor_batches.h"
#include "xla/backends/cpu/passes/panels.h"
#include "xla/backends/cpu/passes/split_reductions.h"
#include "xla/backends/cpu/passes/tile_products.h"
#include "xla/fusion/fuse_loops.h"
#include "xla/passes/batch/tile_batches.h"
#include "xla/passes/expand/dots.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/expand/lapack.h"
#include "xla/passes/expand/tridiagonal.h"
#include "xla/passes/memory/pieces_in_place.h"
#include "xla/passes/memory/regular_scatters.h"
#include "xla/passes/memory/sparse_updates.h"
#include "xla/passes/memory/unstack.h"
#include "xla/passes/simplify/diagonals.h"
#include "xla/passes/simplify/flatten_tuples.h"
#include "xla/passes/simplify/inline_calls.h"
#include "xla/passes/simplify/multiply_adds.h"
#include "xla/passes/simplify/remove_barriers.h"
#include "xla/passes/simplify/repeated_rows.h"
#include "xla/passes/simplify/simplify.h"
#include "xla/passes/simplify/used_parts.h"
#include "xla/passes/types/legalize_types.h"
#include "xla/passes/while/distribute_loops.h"
#include "xla/passes/while/trip_counts.h"

namespace xla::cpu {

PassList CpuPasses(const Machine& target, bool flush_subnormals) {
  const PassList flatten = {InlineCalls(), FlattenTuples()};
  const PassList simplify = {Simplify(flush_subnormals)};
  PassList passes;
  for (const PassList& part : {
           {NormalizeLayouts()},
           flatten,
           ExpandOperations(),
           flatten,
           simplify,
           {ComputeOnlyDiagonals(), ComputeOnlyUsedParts(), MultiplyRepeatedRowsOnce()},
           {TileBatches(target, flush_subnormals), KeepUpdatesSparse(), OneHotScattersToSelects(),
            PointwiseConvolutionsToDots(), TransposeMinorBatches()},
           LegalizeTypes(target.converts_f16 ? F16Conversions::kInHardware : F16Conversions::kByFormula),
           flatten,
           simplify,
           {DistributeLoops(target.vector_bytes, flush_subnormals), PackInvariantMatrices(target, flush_subnormals),
            TileProducts(target), PackConstantMatrices(target), NoteTripCounts(), RewriteLibraryCalls(target),
            ExpandDots(), UnstackReductions(target.level2_bytes / 4), SplitLongReductions(), StridedScattersToUpdates(),
            JoinPieces(target), WritePiecesInPlace(std::bind_front(IsWrittenInPieces, target))},
           target.has_fma ? PassList{FormMultiplyAdds()} : PassList{},
           {RemoveBarriers()},
           // Layouts are chosen for whole loop nests, and tiles then give their scratch arrays the same ones.
           {loops::FuseLoops(), AssignLayouts(target), FuseTiles(), DoubleBuffer(target)},
       }) {
    passes.insert(passes.end(), part.begin(), part.end());
  }
  return passes;
}

PassList AnswerCustomCalls(const Machine& target) {
  return {UseKernelsForCalls(target), ExpandSmallLapackCalls(), ExpandTridiagonalSolves()};
}

}  // namespace xla::cpu
