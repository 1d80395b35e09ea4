// Cumulative sums, products, maxima and minima. A team of threads walks along each line: a warp where the line is
// contiguous, and otherwise one thread. Where there are too few lines to keep the GPU busy they are cut into chunks,
// and each chunk starts from a scan of the chunks' totals.
#include <algorithm>
#include <optional>

#include "xla/analysis/reducers.h"
#include "xla/backends/cuda/schedule/algorithms.h"
#include "xla/fusion/elements.h"

namespace xla::gpu {
namespace {

constexpr int kScanThreads = 256;
// Cutting a line takes two more launches, which cost about as much as a team's walk of this many steps.
constexpr int64_t kMaxUncutWalk = 64;
constexpr int64_t kMinChunkWalk = 8;
constexpr int64_t kMaxChunkWalk = 128;  // Bounds the rounding error of a sum.
// Up to this stride, a warp that walks one line still uses several elements of each 32-byte sector that it reads.
constexpr int64_t kMaxStrideForWarps = 4;

class Scan {
 public:
  Scan(const HloInstruction& scan, KernelSequence& sequence) : scan_(scan), sequence_(sequence) {}

  // Recurses once for each factor of at least kMinChunkWalk in the length.
  void Emit(BufferId from, BufferId to, Lines lines, bool reverse) {
    const int team = lines.inner <= kMaxStrideForWarps && lines.length >= kWarpSize ? kWarpSize : 1;
    const int64_t steps = CeilDiv(lines.length, team);
    const int64_t wanted_chunks = steps <= kMaxUncutWalk ? 1 : CeilDiv(kBusyThreads, lines.count() * team);
    Walk walk = {from, lines, reverse, team,
                 std::min(steps, std::clamp(CeilDiv(steps, wanted_chunks), kMinChunkWalk, kMaxChunkWalk))};
    walk.chunks = CeilDiv(steps, walk.steps);
    if (walk.chunks == 1) return AddKernel(walk, to, std::nullopt);

    const Lines of_totals = lines.WithLength(walk.chunks);
    const int64_t bytes = of_totals.elements() * ByteWidth(scan_.type());
    const BufferId totals = sequence_.AddScratch(bytes), running_totals = sequence_.AddScratch(bytes);
    Walk summing = walk;
    summing.gives_totals = true;
    AddKernel(summing, totals, std::nullopt);
    Emit(totals, running_totals, of_totals, /*reverse=*/false);
    AddKernel(walk, to, running_totals);
  }

 private:
  struct Walk {
    BufferId from;
    Lines lines;
    bool reverse;
    int team;
    int64_t steps;  // Of each chunk.
    int64_t chunks = 1;
    bool gives_totals = false;
  };

  HloOpcode combiner() const { return scan_.as<HloOpcode>(Attr::kCombiner); }
  Value Combine(KernelBuilder& b, Value x, Value y) const { return b.Binary(combiner(), x, y); }
  Value Initial(KernelBuilder& b) const { return b.Constant({scan_.type()}, StartOfScan(scan_).GetBits(0)); }

  Value ScanTeam(KernelBuilder& b, int team, Index member, Value x) const {
    for (int distance = 1; distance < team; distance *= 2) {
      const Value earlier = b.ShuffleInWarp(loops::WarpShuffle::kUp, x, b.Constant({S32}, distance));
      x = b.Select(b.IsBelow(member, distance), x, Combine(b, earlier, x));
    }
    return x;
  }

  void AddKernel(const Walk& walk, BufferId to, std::optional<BufferId> running_totals) {
    const Lines& lines = walk.lines;
    const int64_t all_threads = lines.count() * walk.chunks * walk.team;
    const auto threads = static_cast<int>(std::min<int64_t>(kScanThreads, all_threads));
    KernelBuilder b(CeilDiv(all_threads, threads), threads);
    IndexPool& pool = b.pool();
    const Point at = pool.Delinearize(b.GlobalThread(), {lines.outer, walk.chunks, lines.inner, walk.team});
    const Index line = pool.Add(at[2], at[0], lines.inner), chunk = at[1], member = at[3];
    const auto total_of = [&](Index number) { return lines.WithLength(walk.chunks).Offset(pool, line, number); };

    b.When(b.IsBelow(b.GlobalThread(), all_threads), [&] {
      const Value initial = Initial(b);
      Value start = initial;
      if (running_totals) {
        const Index previous = pool.Clamp(pool.Affine(chunk, 1, -1), 0, walk.chunks - 1);
        start = b.Select(b.IsBelow(chunk, 1), initial,
                         b.Load(b.Argument(*running_totals), scan_.type(), total_of(previous)));
      }
      const Values last = b.Repeat(walk.steps, {initial}, [&](Index step, const Values& carried) -> Values {
        const Index i = pool.Dot({chunk, step, member}, {walk.steps * walk.team, walk.team, 1});
        const Index clamped = pool.Clamp(i, 0, lines.length - 1);
        const Index offset =
            lines.Offset(pool, line, walk.reverse ? pool.Affine(clamped, -1, lines.length - 1) : clamped);
        // What is read past the end goes only into results past the end, and into the last total, which nothing uses.
        const Value x = b.Load(b.Argument(walk.from), scan_.type(), offset);
        if (walk.gives_totals) return {Combine(b, carried[0], x)};
        const Value result = Combine(b, carried[0], ScanTeam(b, walk.team, member, x));
        b.When(b.IsBelow(i, lines.length),
               [&] { b.Store(b.Argument(to), offset, running_totals ? Combine(b, start, result) : result); });
        if (walk.team == 1) return {result};
        return {b.ShuffleInWarp(loops::WarpShuffle::kIndex, result, b.Constant({S32}, walk.team - 1))};
      });
      if (!walk.gives_totals) return;
      const Value total = ScanTeam(b, walk.team, member, last[0]);
      b.When(b.IsBelow(pool.Affine(member, -1, walk.team - 1), 1),
             [&] { b.Store(b.Argument(to), total_of(chunk), total); });
    });
    sequence_.kernels.push_back(b.FinishKernel());
  }

  const HloInstruction& scan_;
  KernelSequence& sequence_;
};

}  // namespace

void EmitScan(const HloInstruction& scan, KernelSequence& sequence) {
  if (scan.shape().elements() == 0) return;
  Scan(scan, sequence)
      .Emit(sequence.operands[0], sequence.results[0], Lines::Along(scan.dims(), scan.integer(Attr::kDimension)),
            scan.integer(Attr::kReverse));
}

}  // namespace xla::gpu
