// Turns TensorFlow's collected points into packed cells.
#include <algorithm>
#include <cstring>
#include <type_traits>
#include <unordered_set>

#include "_packed.h"

namespace tfmetrics {
namespace {

constexpr char kUnreadable = 127;  // in place of a value type

template <typename Number>
void AppendNumber(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// The size of the character that `text` begins with, or 0 if it is not UTF-8.
size_t CharacterSize(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned char lead = byte(0);
  if (lead < 0x80) return 1;
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < size) return 0;
  // These bounds rule out overlong forms, surrogates, and all that is past U+10FFFF.
  const unsigned char lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned char highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < lowest || byte(1) > highest) return 0;
  for (size_t i = 2; i < size; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return size;
}

// Decodes like Python's "backslashreplace". Returns true if a byte had to be escaped.
bool AppendText(std::string& out, std::string_view text) {
  unsigned char all_bits = 0;
  for (char byte : text) all_bits |= byte;
  if (all_bits < 0x80) {
    out += text;
    return false;
  }
  bool escaped = false;
  while (!text.empty()) {
    const size_t size = CharacterSize(text);
    if (size) {
      out += text.substr(0, size);
    } else {
      const unsigned char byte = text[0];
      out += {'\\', 'x', "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
      escaped = true;
    }
    text.remove_prefix(size ? size : 1);
  }
  return escaped;
}

// The byte 0xE9 and the text \xe9 decode to the same label. To keep the keys distinct, a backslash
// is appended to the later cell's last label.
void KeepApart(PackedMetric& metric) {
  std::unordered_set<std::string> seen;
  std::string apart;
  size_t most_added = 0;
  for (std::string_view keys = metric.cells.keys; !keys.empty();) {
    std::string key(TakeKey(keys));
    for (size_t added = 1; !seen.insert(key).second; ++added) {
      key.insert(key.size() - 1, "\\");
      most_added = std::max(most_added, added);
    }
    apart += key;
  }
  metric.cells.keys = std::move(apart);
  metric.longest_label += most_added;
}

// Reads a HistogramProto from its wire form, which is the same in every protobuf.
class HistogramReader {
 public:
  bool Read(const Histogram& histogram) {
    wire_.resize(Histogram::byte_size(&histogram));
    if (!Histogram::serialize(&histogram, wire_.data(), wire_.size())) return false;
    std::fill(std::begin(fields), std::end(fields), 0.0);  // protobuf omits zero fields
    limits = buckets = {};
    for (std::string_view rest = wire_; !rest.empty();) {
      const size_t tag = TakeVarint(rest), field = tag >> 3;
      const bool is_double = field >= 1 && field <= 5 && (tag & 7) == 1;
      const bool is_list = (field == 6 || field == 7) && (tag & 7) == 2;
      const size_t size = is_list ? TakeVarint(rest) : sizeof(double);
      if (!(is_double || is_list) || size > rest.size()) return false;
      static constexpr HistogramField kByNumber[] = {kMin, kMax, kNum, kSum, kSumSquares};
      if (is_double) std::memcpy(&fields[kByNumber[field - 1]], rest.data(), size);
      if (is_list) (field == 6 ? limits : buckets) = rest.substr(0, size);
      rest.remove_prefix(size);
    }
    return limits.size() == buckets.size();
  }

  double fields[kBuckets];
  std::string_view limits, buckets;

 private:
  static size_t TakeVarint(std::string_view& rest) {
    size_t number = 0;
    for (int shift = 0; !rest.empty() && shift < 64; shift += 7) {
      const unsigned char byte = rest[0];
      rest.remove_prefix(1);
      number |= size_t{byte & 0x7Fu} << shift;
      if (byte < 0x80) break;
    }
    return number;
  }

  std::string wire_;
};

void AppendPercentiles(std::string& out, const Percentiles& p) {
  for (double number : {double(p.total), double(p.sum), p.min, p.max, p.mean, p.stddev,
                        double(p.in_window), double(p.ranks.size())}) {
    AppendNumber(out, number);
  }
  for (const Percentiles::Rank& rank : p.ranks) AppendNumber(out, rank);
}

// Returns false for a value type that a later TensorFlow has added.
template <typename Point>
bool AppendValue(PackedMetric& metric, const Point& point, HistogramReader& histogram) {
  std::string& out = metric.cells.values;
  switch (point.type) {
    case ValueType::kInt: AppendNumber(out, point.int_value); return true;
    case ValueType::kBool: AppendNumber(out, int64_t{point.bool_value}); return true;
    case ValueType::kDouble:
      if constexpr (std::is_same_v<Point, PointWithDouble>) {
        AppendNumber(out, point.double_value);
        return true;
      }
      return false;
    case ValueType::kPercentiles: AppendPercentiles(out, point.percentiles); return true;
    case ValueType::kString:
      AppendText(out, point.string_value);
      out += kEnd;
      return true;
    case ValueType::kHistogram:
      if (!histogram.Read(point.histogram)) return false;
      if (out.empty()) metric.limits = histogram.limits;
      out.append(reinterpret_cast<const char*>(histogram.fields), sizeof histogram.fields);
      out += histogram.buckets;
      return metric.limits == histogram.limits;
  }
  return false;
}

template <typename Point>
bool AppendCells(PackedMetric& packed, const Descriptor& metric, PointSet<Point>& set) {
  auto& [keys, values] = packed.cells;
  auto& points = set.points;
  HistogramReader histogram;
  bool escaped = false;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i + 16 < points.size()) {  // the points are scattered over the heap
      const char* ahead = reinterpret_cast<const char*>(points[i + 16].get());
      for (size_t line = 0; line < sizeof(Point) + 64; line += 64) __builtin_prefetch(ahead + line);
      __builtin_prefetch(points[i + 8]->labels.data());
      __builtin_prefetch(points[i + 8]->labels.data() + 1);
    }
    const Point& point = *points[i];
    if (point.type != metric.type || point.labels.size() != metric.label_names.size()) return false;
    for (size_t position = 0; position < point.labels.size(); ++position) {
      AppendSeparator(keys, position);
      const size_t start = keys.size();
      escaped |= AppendText(keys, point.labels[position].value);
      packed.longest_label = std::max(packed.longest_label, keys.size() - start);
    }
    keys += kEnd;
    if (!AppendValue(packed, point, histogram)) return false;
    if (i == 0 && metric.type != ValueType::kString) values.reserve(values.size() * points.size());
    points[i].reset();
  }
  packed.count = points.size();
  if (escaped) KeepApart(packed);
  return true;
}

}  // namespace

template <typename Point>
PackedMetric Pack(const Descriptor& metric, PointSet<Point>* points) {
  PackedMetric packed;
  const bool readable = !points || AppendCells(packed, metric, *points);
  if (!readable) packed = {};
  std::string& out = packed.definition;
  out.reserve(metric.name.size() + metric.description.size() + 64);
  out += {static_cast<char>(metric.kind), readable ? static_cast<char>(metric.type) : kUnreadable};
  AppendText(out, metric.name);
  AppendText(out += kEnd, metric.description);
  for (const std::string& name : metric.label_names) AppendText(out += kEnd, name);
  return packed;
}

template PackedMetric Pack(const Descriptor&, PointSet<PointWithoutDouble>*);
template PackedMetric Pack(const Descriptor&, PointSet<PointWithDouble>*);

}  // namespace tfmetrics
