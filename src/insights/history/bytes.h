#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Integers are LEB128. A double is its bits with the bytes reversed, which makes round ones short.
// A list is its length and then its entries, and a section is its size in bytes and then those.
namespace cistern::insights {

class ByteWriter {
 public:
  void byte(unsigned value) { bytes_ += static_cast<char>(value); }
  void integer(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) byte(value | 0x80);
    byte(value);
  }
  void real(double value) { integer(std::byteswap(std::bit_cast<std::uint64_t>(value))); }
  void section(std::string_view bytes) {
    integer(bytes.size());
    bytes_ += bytes;
  }
  void section(const ByteWriter& part) { section(part.bytes_); }
  template <typename Entries, typename Write>
  void list(const Entries& entries, Write write) {
    integer(entries.size());
    for (const auto& entry : entries) write(entry);
  }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : bytes_(bytes) {}

  unsigned byte() {
    damaged_ |= at_ >= bytes_.size();
    return damaged_ ? 0 : static_cast<unsigned char>(bytes_[at_++]);
  }
  std::uint64_t integer() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ < bytes_.size(); shift += 7) {
      const auto next = static_cast<unsigned char>(bytes_[at_++]);
      value |= std::uint64_t{next & 0x7FU} << shift;
      if (next < 0x80) return value;
    }
    damaged_ = true;
    return 0;
  }
  double real() { return std::bit_cast<double>(std::byteswap(integer())); }
  std::string_view section() {
    const std::size_t size = length();
    return bytes_.substr(std::exchange(at_, at_ + size), size);
  }
  template <typename Entry, typename Read>
  void list(std::vector<Entry>& entries, Read read) {
    entries.resize(length());
    for (Entry& entry : entries) read(entry);
  }
  template <typename Read>
  void each(Read read) {
    for (std::size_t left = length(); left > 0 && !damaged_; --left) read();
  }
  bool ended_well() const { return !damaged_ && at_ == bytes_.size(); }

 private:
  std::size_t length() {
    const std::uint64_t value = integer();
    damaged_ |= value > bytes_.size() - at_;
    return damaged_ ? 0 : value;
  }

  std::string_view bytes_;
  std::size_t at_ = 0;
  bool damaged_ = false;
};

}  // namespace cistern::insights
