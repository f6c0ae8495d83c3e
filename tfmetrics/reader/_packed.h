// A metric's cells as two byte strings, in the format that _packed.py describes. Nothing here
// touches Python, so all of it may run without the GIL.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "_layout.h"

namespace tfmetrics {

// These bytes never occur in UTF-8.
constexpr char kPosition = '\xFD', kNextLabel = '\xFE', kEnd = '\xFF';

// A histogram's value is these doubles, and then one for each bucket.
enum HistogramField { kNum, kSum, kMin, kMax, kSumSquares, kBuckets };

struct Cells {
  std::string keys, values;
};

struct PackedMetric {
  std::string definition;
  Cells cells;
  std::string limits;  // the bucket limits, which all the cells of a sampler share
  size_t count = 0, longest_label = 0;
};

struct CellsView {
  std::string_view keys, values;
  bool are_integers;
  size_t count;
};

struct Capped {
  Cells cells;
  std::string newly_admitted;
  size_t left_out = 0;
};

inline void AppendSeparator(std::string& keys, size_t before_label) {
  if (before_label > 1) keys.append(before_label - 1, kPosition);
  if (before_label > 0) keys += kNextLabel;
}

// Removes the first key, with its end mark, from `keys` and returns it.
inline std::string_view TakeKey(std::string_view& keys) {
  const size_t end = keys.find(kEnd);
  const std::string_view key = keys.substr(0, end == keys.npos ? end : end + 1);
  keys.remove_prefix(key.size());
  return key;
}

// Frees each point while it is still in the processor's cache. `points` may be null.
template <typename Point>
PackedMetric Pack(const Descriptor& metric, PointSet<Point>* points);

// Returns one cell for each combination of the `kept` labels. This function and the next return
// nothing if a sum overflows int64.
std::optional<Cells> Sum(CellsView cells, const std::vector<size_t>& kept);

// Returns the `admitted` cells and the first `room` others. If there is a `rest_key`, a final cell
// with that key holds the sum of the rest.
std::optional<Capped> Cap(CellsView cells, std::string_view admitted, size_t room,
                          std::string_view rest_key);

}  // namespace tfmetrics
