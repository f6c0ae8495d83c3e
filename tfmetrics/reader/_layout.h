// The structs that CollectMetrics returns in TensorFlow 2.14 to 2.22. They are declared without
// TensorFlow's headers, so that one build reads all versions. Only the point has two layouts.
// Nothing may be read through these types until _canary.py has found which of them the running
// TensorFlow has, by the offsets asserted below.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tfmetrics {

enum class ValueType : int { kInt, kHistogram, kString, kBool, kPercentiles, kDouble };

// A protobuf message. Its layout differs between versions, so only TensorFlow accesses it.
struct alignas(8) Histogram {
  static inline void (*destroy)(Histogram*);
  static inline size_t (*byte_size)(const Histogram*);
  static inline bool (*serialize)(const Histogram*, void* out, int size);

  char opaque[96];
  ~Histogram() { destroy(this); }
};

struct Percentiles {
  struct Rank {
    double percentile, value;
  };
  int unit;
  uint64_t start_ns, end_ns;
  double min, max, mean, stddev;
  size_t in_window, total;
  long double sum;
  std::vector<Rank> ranks;
};

struct Label {
  std::string name, value;
};

// TensorFlow 2.14 and 2.15.
struct PointWithoutDouble {
  std::vector<Label> labels;
  ValueType type;
  int64_t int_value;
  std::string string_value;
  bool bool_value;
  Histogram histogram;
  Percentiles percentiles;
  uint64_t start_ms, end_ms;
};

// TensorFlow 2.16 and later.
struct PointWithDouble {
  std::vector<Label> labels;
  ValueType type;
  int64_t int_value;
  std::string string_value;
  bool bool_value;
  double double_value;
  Histogram histogram;
  Percentiles percentiles;
  uint64_t start_ms, end_ms;
};

template <typename Point>
struct PointSet {
  std::string name;
  std::vector<std::unique_ptr<Point>> points;
};

struct Descriptor {
  std::string name, description;
  std::vector<std::string> label_names;
  int kind;
  ValueType type;
};

using Descriptors = std::map<std::string, std::unique_ptr<Descriptor>>;

template <typename Point>
struct Collection {
  Descriptors descriptors;
  std::map<std::string, std::unique_ptr<PointSet<Point>>> point_sets;
};

struct Options {
  bool with_descriptors = true;
};

static_assert(sizeof(std::string) == 32, "needs 64-bit libstdc++ with its C++11 ABI");
static_assert(sizeof(Descriptors) == 48);
static_assert(offsetof(Descriptor, kind) == 88);
static_assert(offsetof(Percentiles, min) == 24 && offsetof(Percentiles, ranks) == 96);

template <typename Point>
constexpr bool HasOffsets(size_t histogram, size_t percentiles, size_t times) {
  return offsetof(Point, int_value) == 32 && offsetof(Point, bool_value) == 72 &&
         offsetof(Point, histogram) == histogram && offsetof(Point, percentiles) == percentiles &&
         offsetof(Point, start_ms) == times && sizeof(Point) == times + 16;
}
static_assert(HasOffsets<PointWithoutDouble>(80, 176, 304));
static_assert(HasOffsets<PointWithDouble>(88, 192, 320));

}  // namespace tfmetrics
