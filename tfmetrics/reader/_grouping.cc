// Sums and caps packed cells. It adds in the same order as Python, so rounding is identical.
#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "_packed.h"

namespace tfmetrics {
namespace {

template <typename Number>
Number Load(const char* at) {
  Number number;
  std::memcpy(&number, at, sizeof number);
  return number;
}

// Returns false if the sum overflows.
bool Add(bool are_integers, char* total, std::string_view value) {
  if (are_integers) {
    int64_t sum = Load<int64_t>(total);
    if (__builtin_add_overflow(sum, Load<int64_t>(value.data()), &sum)) return false;
    std::memcpy(total, &sum, sizeof sum);
    return true;
  }
  for (size_t field = 0; field < value.size() / sizeof(double); ++field) {
    char* at = total + field * sizeof(double);
    const double a = Load<double>(at), b = Load<double>(&value[field * sizeof(double)]);
    const double sum = field == kMin ? std::min(a, b) : field == kMax ? std::max(a, b) : a + b;
    std::memcpy(at, &sum, sizeof sum);
  }
  return true;
}

// Stops and returns false as soon as `visit` returns false.
template <typename Visit>
bool ForEach(CellsView cells, Visit visit) {
  const size_t width = cells.count ? cells.values.size() / cells.count : 0;
  for (size_t i = 0; i < cells.count; ++i) {
    if (!visit(TakeKey(cells.keys), cells.values.substr(i * width, width))) return false;
  }
  return true;
}

void Shorten(std::string_view key, const std::vector<size_t>& kept, std::string& out) {
  out.clear();
  size_t position = 0, start = 0, written = 0;
  for (size_t i = 0; i < key.size() && written < kept.size(); ++i) {
    if (key[i] != kNextLabel && key[i] != kEnd) continue;
    if (position == kept[written]) {
      AppendSeparator(out, written++);
      out += key.substr(start, i - start - (key[i] == kNextLabel ? position : 0));
    }
    ++position;
    start = i + 1;
  }
  out += kEnd;
}

}  // namespace

std::optional<Cells> Sum(CellsView cells, const std::vector<size_t>& kept) {
  Cells sums;
  std::unordered_map<std::string, size_t> offsets;
  std::string group;
  const bool fits = ForEach(cells, [&](std::string_view key, std::string_view value) {
    Shorten(key, kept, group);
    const auto [found, is_new] = offsets.try_emplace(group, sums.values.size());
    if (!is_new) return Add(cells.are_integers, &sums.values[found->second], value);
    sums.keys += group;
    sums.values += value;
    return true;
  });
  return fits ? std::optional(std::move(sums)) : std::nullopt;
}

std::optional<Capped> Cap(CellsView cells, std::string_view admitted, size_t room,
                          std::string_view rest_key) {
  std::unordered_set<std::string_view> known;
  known.max_load_factor(0.25);  // nearly every look-up is a miss
  while (!admitted.empty()) known.insert(TakeKey(admitted));

  Capped capped;
  std::string rest;
  size_t unseen = known.size();
  const bool fits = ForEach(cells, [&](std::string_view key, std::string_view value) {
    if (unseen && known.count(key)) {
      --unseen;
    } else if (room) {
      --room;
      capped.newly_admitted += key;
    } else {
      if (capped.left_out++) return rest_key.empty() || Add(cells.are_integers, rest.data(), value);
      rest = value;
      return true;
    }
    capped.cells.keys += key;
    capped.cells.values += value;
    return true;
  });
  if (capped.left_out && !rest_key.empty()) {
    capped.cells.keys += rest_key;
    capped.cells.values += rest;
  }
  return fits ? std::optional(std::move(capped)) : std::nullopt;
}

}  // namespace tfmetrics
