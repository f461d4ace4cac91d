#include "insights/history/frame.h"

#include <algorithm>
#include <bit>

// The encoding is seven lists, each a length and then its entries:
//   five of load:  name, wait, count
//   metrics:       name, count, sum, and the highest value unless count is 1
//   statements:    query id, calls, rows, time
// Integers are LEB128. A double is its bits with the bytes reversed, which makes round ones short.
namespace cistern::insights {
namespace {

class FrameWriter {
 public:
  void integer(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }
  void real(double value) { integer(std::byteswap(std::bit_cast<std::uint64_t>(value))); }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class FrameReader {
 public:
  explicit FrameReader(std::string_view bytes) : bytes_(bytes) {}

  std::uint64_t integer() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ < bytes_.size(); shift += 7) {
      const auto byte = static_cast<unsigned char>(bytes_[at_++]);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    damaged_ = true;
    return 0;
  }
  double real() { return std::bit_cast<double>(std::byteswap(integer())); }
  std::size_t length() {
    const std::uint64_t value = integer();
    damaged_ |= value > bytes_.size() - at_;
    return damaged_ ? 0 : value;
  }
  bool ended_well() const { return !damaged_ && at_ == bytes_.size(); }

 private:
  std::string_view bytes_;
  std::size_t at_ = 0;
  bool damaged_ = false;
};

template <typename Entry, typename Key, typename Add>
void join_equal(std::vector<Entry>& entries, Key key, Add add) {
  std::ranges::sort(entries, {}, key);
  std::size_t kept = 0;
  for (const Entry& entry : entries) {
    if (kept > 0 && key(entries[kept - 1]) == key(entry)) {
      add(entries[kept - 1], entry);
    } else {
      entries[kept++] = entry;
    }
  }
  entries.resize(kept);
}

}  // namespace

void Measure::add(const Measure& other) {
  sum += other.sum;
  highest = std::max(highest, other.highest);
  count += other.count;
}

void Frame::append(const Frame& other) {
  const auto extend = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  for (std::size_t i = 0; i < load.size(); ++i) extend(load[i], other.load[i]);
  extend(metrics, other.metrics);
  extend(statements, other.statements);
}

void Frame::compact() {
  for (std::vector<LoadCell>& cells : load) {
    join_equal(
        cells, [](const LoadCell& cell) { return std::uint64_t{cell.name} << 32 | cell.wait; },
        [](LoadCell& to, const LoadCell& from) { to.count += from.count; });
  }
  join_equal(
      metrics, [](const auto& entry) { return entry.first; },
      [](auto& to, const auto& from) { to.second.add(from.second); });
  join_equal(
      statements, [](const StatementWork& work) { return work.query_id; },
      [](StatementWork& to, const StatementWork& from) { to.add(from); });
}

std::string Frame::encode() const {
  FrameWriter out;
  for (const std::vector<LoadCell>& cells : load) {
    out.integer(cells.size());
    for (const LoadCell& cell : cells) {
      out.integer(cell.name);
      out.integer(cell.wait);
      out.integer(cell.count);
    }
  }
  out.integer(metrics.size());
  for (const auto& [name, measure] : metrics) {
    out.integer(name);
    out.integer(measure.count);
    out.real(measure.sum);
    if (measure.count != 1) out.real(measure.highest);
  }
  out.integer(statements.size());
  for (const StatementWork& work : statements) {
    out.integer(work.query_id);
    out.integer(work.calls);
    out.integer(work.rows);
    out.real(work.time_ms);
  }
  return out.take();
}

bool Frame::decode(std::string_view bytes) {
  FrameReader in(bytes);
  for (std::vector<LoadCell>& cells : load) {
    cells.resize(in.length());
    for (LoadCell& cell : cells) {
      cell.name = in.integer();
      cell.wait = in.integer();
      cell.count = in.integer();
    }
  }
  metrics.resize(in.length());
  for (auto& [name, measure] : metrics) {
    name = in.integer();
    measure.count = in.integer();
    measure.sum = in.real();
    measure.highest = measure.count == 1 ? measure.sum : in.real();
  }
  statements.resize(in.length());
  for (StatementWork& work : statements) {
    work.query_id = in.integer();
    work.calls = in.integer();
    work.rows = in.integer();
    work.time_ms = in.real();
  }
  return in.ended_well();
}

}  // namespace cistern::insights
