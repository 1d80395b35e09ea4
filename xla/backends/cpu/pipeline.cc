#include "xla/backends/cpu/pipeline.h"

#include "xla/backends/cpu/generic_rewriter.h"
#include "xla/backends/cpu/library_rewriter.h"
#include "xla/loops/alternate_buffers.h"
#include "xla/loops/assign_layouts.h"
#include "xla/loops/distribute_loops.h"
#include "xla/loops/fuse_loops.h"
#include "xla/loops/fuse_tiles.h"
#include "xla/loops/prepare_loops.h"
#include "xla/loops/split_ensembles.h"
#include "xla/passes/expand.h"
#include "xla/passes/flatten_tuples.h"
#include "xla/passes/inline_calls.h"
#include "xla/passes/remove_barriers.h"
#include "xla/passes/simplify.h"

namespace xla::cpu {

loops::VectorUnit VectorUnitOf(const Target& target) { return {target.vector_bytes, target.has_fma}; }

PassList CpuPasses(const Target& target, bool flush_subnormals) {
  const PassList flatten = {InlineCalls(), FlattenTuples()};
  const PassList simplify = {Simplify(flush_subnormals)};
  PassList passes;
  for (const PassList& part : {
           {NormalizeLayouts()},
           flatten,
           ExpandOperations(),
           flatten,
           simplify,
           LegalizeTypes(),
           flatten,
           simplify,
           {loops::DistributeLoops(target.vector_bytes, flush_subnormals), loops::NoteTripCounts(),
            RewriteLibraryCalls(), loops::ExpandDots(), loops::SplitEnsembles(), loops::SplitLongReductions(),
            loops::WritePiecesInPlace()},
           target.has_fma ? PassList{loops::FormMultiplyAdds()} : PassList{},
           {RemoveBarriers(), UseGenericKernels()},
           // Layouts are chosen for whole loop nests, and tiles then give their scratch arrays the same ones.
           {loops::FuseLoops(), loops::AssignLayouts(VectorUnitOf(target)), loops::FuseTiles(),
            loops::AlternateBuffers(VectorUnitOf(target))},
       }) {
    passes.insert(passes.end(), part.begin(), part.end());
  }
  return passes;
}

}  // namespace xla::cpu
