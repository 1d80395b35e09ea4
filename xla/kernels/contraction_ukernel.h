// The innermost loops of contractions. They find elements through tables of offsets, so one loop serves every
// transposition, and convolutions as well as products.
#pragma once

#include <cstdint>

namespace xla::kernels {

// The rows of a register tile. With two vectors a row it fills 16 registers, and with four it nearly fills 32.
inline constexpr int64_t kTileRows = 6;

inline constexpr int64_t kDepthGroup = 4;

// c(i, j) = the sum over k of a(i, k) * b(k, j), which is added to c if `accumulate`.
template <typename T>
struct BlockProduct {
  int64_t rows, columns, depth;
  // a(i, k) is a[a_rows[i] + a_depth[k]].
  const T* a;
  const int64_t* a_rows;
  const int64_t* a_depth;
  // If not 0, a_depth goes up by this within each aligned group of kDepthGroup entries.
  int64_t a_step;
  // Prefetching may use this many entries of a_rows, and fetches this many cache lines of each row during a tile.
  int64_t rows_to_prefetch, lines_to_prefetch;
  // b is in panels that are one tile wide, and is read in whole vectors. b(k, j) is
  // b[j / panel_columns * b_panel_step + k * b_step + j % panel_columns].
  const T* b;
  int64_t b_step, b_panel_step;
  // c(i, j) is c[c_rows[i] + c_columns[j]].
  T* c;
  const int64_t* c_rows;
  const int64_t* c_columns;
  const bool* panel_is_contiguous;  // In c.
  bool accumulate;
};

template <typename T>
struct TileLoops {
  int64_t lanes, panel_columns;
  // Copies b[b_depth[k] + b_columns[j]] into dense panels, with the last column repeated up to a whole vector.
  void (*pack_columns)(const T* b, const int64_t* b_depth, int64_t depth, const int64_t* b_columns, int64_t columns,
                       T* panels);
  // Copies a[a_rows[i] + a_depth[k]] to strips[(i / kTileRows * depth + k) * kTileRows + i % kTileRows].
  void (*pack_rows)(const T* a, const int64_t* a_depth, int64_t depth, const int64_t* a_rows, int64_t rows, T* strips);
  void (*multiply)(const BlockProduct<T>& block);

  // For few columns, the vectors can lie along the depth instead. Each vector's worth of a_depth must be consecutive,
  // and so must the vector that ends with its last entry. Column j of b then starts at j * b_step, which is the depth
  // in whole vectors, and its incomplete last vector has zeros in front.
  void (*pack_along_depth)(const T* b, const int64_t* b_depth, int64_t depth, const int64_t* b_columns, int64_t columns,
                           T* packed);
  void (*multiply_along_depth)(const BlockProduct<T>& block);
};

// c[i * c_step] = the sum over k of a[i * a_step + a_depth[k]] * b[i * b_step + b_depth[k]], for i below `count`.
// Uses vectors if a_step and c_step are 1, and b_step is 0 or 1.
template <typename T>
struct LineProduct {
  int64_t count, depth;
  int64_t a_step, b_step, c_step;
  const int64_t* a_depth;
  const int64_t* b_depth;
  bool accumulate;
};

template <typename T>
struct LineLoops {
  int64_t lanes;
  void (*multiply)(const LineProduct<T>& line, const T* a, const T* b, T* c);
};

}  // namespace xla::kernels
