#include "pooler/session/parameters.h"

#include <strings.h>

#include <algorithm>

#include "pooler/wire/hash.h"

namespace cistern {

Parameters::Place Parameters::locate(std::string_view name) const {
  for (Reader reader(packed_); !reader.rest().empty();) {
    const std::size_t offset = packed_.size() - reader.rest().size();
    const std::string_view held = reader.text();
    const std::size_t length = held.size() + reader.text().size() + 2;
    const std::size_t shared = std::min(held.size(), name.size());
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `shared` bounds both
    const int order = strncasecmp(held.data(), name.data(), shared);
    if (order == 0 && held.size() == name.size()) return {offset, length};
    if (order > 0 || (order == 0 && held.size() > name.size())) return {offset, 0};
  }
  return {packed_.size(), 0};
}

std::optional<std::string_view> Parameters::find(std::string_view name) const {
  const Place place = locate(name);
  if (place.length == 0) return std::nullopt;
  const std::size_t skip = name.size() + 1;
  return std::string_view(packed_).substr(place.offset + skip, place.length - skip - 1);
}

void Parameters::set(std::string_view name, std::string_view value) {
  const Place place = locate(name);
  packed_.replace(place.offset, place.length, name.size() + value.size() + 2, '\0');
  name.copy(&packed_[place.offset], name.size());
  value.copy(&packed_[place.offset + name.size() + 1], value.size());
  rehash();
}

void Parameters::erase(std::string_view name) {
  const Place place = locate(name);
  packed_.erase(place.offset, place.length);
  rehash();
}

void Parameters::overlay(const Parameters& other) {
  other.for_each([this](std::string_view name, std::string_view value) { set(name, value); });
}

void Parameters::rehash() { hash_ = empty() ? 0 : stable_hash(packed_); }

}  // namespace cistern
