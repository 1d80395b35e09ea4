// The innermost loops of contractions. They find elements through tables of offsets, so one loop serves every
// transposition, and convolutions as well as products.
//
// They multiply words, each as wide as a result. A word holds one element, or a group of narrow ones that follow each
// other along the depth. Packing turns the operands' elements into words.
#pragma once

#include <cstdint>

#include "xla/kernels/contraction_types.h"

namespace xla::kernels {

// The rows of a register tile. With two vectors a row it fills 16 registers, and with four it nearly fills 32.
inline constexpr int64_t kTileRows = 6;
constexpr int TileVectors(int vector_bytes) { return vector_bytes == 64 ? 4 : 2; }
inline constexpr int64_t kDepthGroup = 4;

// Cache lines that a tile asks for as it goes, one for each kDepthGroup steps. Those of one more tile follow `end`.
struct Upcoming {
  const void* const* next;
  const void* const* end;
};

// c(i, j) = the sum over k of a(i, k) * b(k, j), which is added to c if `accumulate`. All of this counts words.
struct BlockProduct {
  int64_t rows, columns, depth;
  // a(i, k) is a[a_rows[i] + a_depth[k]].
  const void* a;
  const int64_t* a_rows;
  const int64_t* a_depth;
  // If not 0, a_depth goes up by this within each aligned group of kDepthGroup entries.
  int64_t a_step;
  // Prefetching may use this many entries of a_rows, and fetches this many cache lines of each row during a tile.
  int64_t rows_to_prefetch, lines_to_prefetch;
  // b is in panels that are one tile wide, and is read in whole vectors. b(k, j) is
  // b[j / panel_columns * b_panel_step + k * b_step + j % panel_columns].
  const void* b;
  int64_t b_step, b_panel_step;
  // If not null, b is yet to be filled, with unpacked[k * unpacked_step + j]. That takes a kernel that
  // packs_in_passing, an a_step of 1, whole panels, at least kDepthGroup steps, and at least two tiles' rows.
  const void* unpacked;
  int64_t unpacked_step;
  // c(i, j) is c[c_rows[i] + c_columns[j]].
  void* c;
  const int64_t* c_rows;
  const int64_t* c_columns;
  const bool* panel_is_contiguous;  // In c.
  bool accumulate;
  Upcoming* upcoming;
};

// c[i * c_step] = the sum over k of a[i * a_step + a_depth[k]] * b[i * b_step + b_depth[k]], for i below `count`.
// Uses vectors if a_step and c_step are 1, and b_step is 0 or 1.
struct LineProduct {
  int64_t count, depth;
  int64_t a_step, b_step, c_step;
  const int64_t* a_depth;
  const int64_t* b_depth;
  bool accumulate;
};

// The same for several lines that share b, with steps of 1 and a `count` of at least one vector. Line j starts at
// a_lines[j] and c_lines[j].
inline constexpr int kSharedLines = 5;
struct SharedLines {
  int64_t lines, count, depth;
  const void *a, *b;
  void* c;
  int64_t a_lines[kSharedLines], c_lines[kSharedLines];
  const int64_t* a_depth;
  const int64_t* b_depth;
  bool accumulate;
};

// The elements data[lines[i] + depths[k]], where a line is a row of a or a column of b.
struct Block {
  const void* data;
  const int64_t* lines;
  int64_t count;
  const int64_t* depths;
  int64_t depth;
};

// sums(i, j) += the sum over k of a(i, k) * b(k, j), for a few rows. b is read once, a slab of whole rows at a time,
// and is widened a few cache lines at a time. Memory serves a slab of kStreamDepth fastest; a deeper one updates the
// sums less often.
inline constexpr int64_t kStreamDepth = 8;
inline constexpr int64_t kMaxSlabDepth = 64;
inline constexpr int64_t kStreamColumns = 64;
struct StreamProduct {
  int64_t rows, columns, depth;
  int64_t slab_depth;  // A multiple of kStreamDepth.
  // Packed as lines, with zeros up to a multiple of kStreamDepth. This and `sums` have room for an even number of rows.
  const void* a;
  int64_t a_step;
  const void* b;  // b(k, j) is b[b_depth[k] + j].
  const int64_t* b_depth;
  const void* zeros;  // A row of b.
  // In whole steps of kStreamColumns. The last step is moved back to end with the columns.
  void* sums;
  int64_t sums_step;
  bool ends_b;  // Then nothing is prefetched past the last slab, where each request may walk the page tables.
};

// c[i * c_step] = the sum over p of parts[p * part_step + i], for i below `count`.
struct PartialSums {
  const void* parts;
  int64_t part_count, part_step, count;
  void* c;
  int64_t c_step;
  bool accumulate;
};

// From one type of element into words. The last group along the depth is filled with zeros.
struct Packers {
  // Into dense panels, with any values beyond the last column.
  void (*panels)(const Block& block, void* to);
  // Line i starts at word i * step. With groups, it may use the words up to the next whole vector after its own.
  void (*lines)(const Block& block, void* to, int64_t step);
  // To the word (i / kTileRows * depth + k) * kTileRows + i % kTileRows. Null with groups.
  void (*strips)(const Block& block, void* to);
};

struct Microkernel {
  int64_t lanes, panel_columns, group;
  const Packers* packers;  // By Element.
  void (*multiply)(const BlockProduct& block);
  void (*merge)(const PartialSums& sums);
  // The rest may be null.
  void (*stream[kElementCount])(const StreamProduct& product);  // By b's Element.
  // For few columns, the vectors can lie along the depth instead. Each vector's worth of
  // a_depth must be consecutive, and so must the vector that ends with its last entry. Column j of b then starts at
  // j * b_step, which is the depth in whole vectors, and its incomplete last vector has zeros in front.
  void (*multiply_along_depth)(const BlockProduct& block);
  void (*multiply_line)(const LineProduct& line, const void* a, const void* b, void* c);
  void (*multiply_shared_lines)(const SharedLines& lines);
  bool packs_in_passing;
};

inline constexpr int64_t kMaxExtraOffsets = 7;

struct Microkernels {
  Microkernel plus_times[4];  // By the Element of the result, as are the next two.
  Microkernel min_plus[2];
  Microkernel max_plus[2];
  Microkernel s16_pairs;
  // For Machine::has_int8_dot and has_bf16_dot. A build whose machines never have the instruction emulates it.
  Microkernel s8_quads;
  Microkernel bf16_pairs;
  // Whether no bit of `pattern`, repeated from the first byte on, is set in the bytes.
  bool (*is_clear)(const void* data, int64_t bytes, uint64_t pattern);
  // to[i] = first + i * step. It writes whole vectors, and so up to kMaxExtraOffsets more.
  void (*fill_offsets)(int64_t first, int64_t step, int64_t count, int64_t* to);
};

}  // namespace xla::kernels
