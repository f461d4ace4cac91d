#include "pooler/session/cancel_key.h"

#include <cstring>

#include "pooler/auth/crypto.h"

namespace cistern {
namespace {

constexpr std::size_t kShortKey = 8;
constexpr char kHops = 0x03;

}  // namespace

CancelKey CancelKey::generate(int peer_id, bool long_secret, const Fill& fill_random) {
  CancelKey key;
  key.size_ = long_secret ? key.bytes_.size() : kShortKey;
  fill_random({key.bytes_.data(), key.size_});
  key.bytes_[0] &= 0x7f;                      // some clients take only a positive process id
  if (key.bytes_[0] == 0) key.bytes_[0] = 1;  // and no real one is this large
  if (peer_id > 0) {
    key.bytes_[1] = static_cast<char>(peer_id);
    key.bytes_[2] = static_cast<char>(peer_id >> 8);
  }
  key.bytes_[7] |= kHops;
  return key;
}

std::optional<CancelKey> CancelKey::parse(std::string_view bytes) {
  CancelKey key;
  if (bytes.size() != kShortKey && bytes.size() != key.bytes_.size()) return std::nullopt;
  key.size_ = bytes.copy(key.bytes_.data(), bytes.size());
  return key;
}

std::uint64_t CancelKey::index() const {
  CancelKey whole = *this;
  whole.bytes_[7] |= kHops;
  std::uint64_t index = 0;
  std::memcpy(&index, whole.bytes_.data(), sizeof index);
  return index;
}

bool CancelKey::matches(const CancelKey& other) const {
  CancelKey whole = other;
  whole.bytes_[7] |= kHops;
  return equal_in_constant_time(bytes(), whole.bytes());
}

int CancelKey::peer_id() const {
  return static_cast<unsigned char>(bytes_[1]) | static_cast<unsigned char>(bytes_[2]) << 8;
}

bool CancelKey::was_forwarded() const { return (bytes_[7] & kHops) != kHops; }

bool CancelKey::count_hop() {
  if ((bytes_[7] & kHops) == 0) return false;
  --bytes_[7];
  return true;
}

}  // namespace cistern
