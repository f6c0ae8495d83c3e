// The structs that CollectMetrics returns in TensorFlow 2.16 to 2.22. They are declared without
// TensorFlow's headers, so that one build reads all versions. Nothing may be read through these
// types until _canary.py has verified that the running TensorFlow matches the offsets asserted
// below.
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

struct Point {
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

struct Collection {
  std::map<std::string, std::unique_ptr<Descriptor>> descriptors;
  std::map<std::string, std::unique_ptr<PointSet>> point_sets;
};

struct Options {
  bool with_descriptors = true;
};

static_assert(sizeof(std::string) == 32, "needs 64-bit libstdc++ with its C++11 ABI");
static_assert(sizeof(Collection) == 2 * 48);
static_assert(offsetof(Descriptor, kind) == 88);
static_assert(offsetof(Point, int_value) == 32 && offsetof(Point, bool_value) == 72);
static_assert(offsetof(Point, histogram) == 88);
static_assert(offsetof(Point, percentiles) + offsetof(Percentiles, min) == 216);
static_assert(offsetof(Point, start_ms) == 320 && sizeof(Point) == 336);

}  // namespace tfmetrics
