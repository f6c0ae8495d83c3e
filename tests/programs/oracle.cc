// Reads the registry the official way, with the installed wheel's own headers, and prints it as a
// Python literal. Texts are hex, and doubles are their bits, so that nothing is lost on the way.
// Define HAS_DOUBLE as 0 before TensorFlow 2.16, and as 1 from then on.
#include <cstring>
#include <sstream>

#include "tensorflow/core/lib/monitoring/collection_registry.h"

using namespace tsl::monitoring;

// The canary cannot see a field that is appended to a struct. These can.
static_assert(sizeof(Point) == (HAS_DOUBLE ? 336 : 320));
static_assert(sizeof(PointSet) == 56 && sizeof(MetricDescriptor) == 96);
static_assert(sizeof(CollectedMetrics) == 96 && sizeof(tensorflow::HistogramProto) == 96);
static_assert(sizeof(CollectionRegistry::CollectMetricsOptions) == 1);

static std::ostringstream out;

static void Text(const std::string& text) {
  out << "text('";
  for (unsigned char byte : text) out << "0123456789abcdef"[byte >> 4] << "0123456789abcdef"[byte & 15];
  out << "'),";
}

static void Number(double number) {
  uint64_t bits;
  std::memcpy(&bits, &number, sizeof bits);
  out << "number(" << bits << "),";
}

template <typename Range>
static void Numbers(const Range& numbers) {
  out << "(";
  for (double number : numbers) Number(number);
  out << "),";
}

static void Value(const Point& point) {
  const auto& h = point.histogram_value;
  const auto& p = point.percentiles_value;
  switch (point.value_type) {
    case ValueType::kInt64: out << point.int64_value << ","; return;
#if HAS_DOUBLE
    case ValueType::kDouble: return Number(point.double_value);
#endif
    case ValueType::kBool: out << (point.bool_value ? "True," : "False,"); return;
    case ValueType::kString: return Text(point.string_value);
    case ValueType::kHistogram:
      out << "Histogram(";
      for (double each : {h.num(), h.sum(), h.min(), h.max(), h.sum_squares()}) Number(each);
      Numbers(h.bucket_limit());
      Numbers(h.bucket());
      out << "),";
      return;
    case ValueType::kPercentiles:
      out << "Percentiles(" << p.total_samples << ",";
      for (double each : {double(p.accumulator), p.min_value, p.max_value, p.mean, p.stddev}) Number(each);
      out << p.num_samples << ",(";
      for (const auto& rank : p.points) Numbers(std::vector<double>{rank.percentile, rank.value});
      out << ")),";
  }
}

extern "C" const char* oracle() {
  const auto all = CollectionRegistry::Default()->CollectMetrics({});
  out << "[";
  for (const auto& [name, metric] : all->metric_descriptor_map) {
    out << "(";
    Text(name);
    Text(metric->description);
    out << (metric->metric_kind == MetricKind::kGauge ? "'gauge'" : "'cumulative'") << ",(";
    for (const auto& label : metric->label_names) Text(label);
    out << "),[";
    for (const auto& point : all->point_set_map.at(name)->points) {
      out << "((";
      for (const auto& label : point->labels) Text(label.value);
      out << "),";
      Value(*point);
      out << "),";
    }
    out << "]),";
  }
  out << "]";
  static const std::string result = out.str();
  return result.c_str();
}
