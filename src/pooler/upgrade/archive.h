#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <typeindex>
#include <variant>
#include <vector>

#include "pooler/wire/buffer.h"
#include "pooler/wire/time.h"

// Turns state into bytes and back.
//
// Every value is a length (LEB128) and that many bytes: a number in little-endian order without
// leading zeros, a string as it is, and a record or container as its values in a row. So a reader
// leaves the fields that an older writer lacked at their defaults, and skips those of a newer one.
//
// `Format::fields(archive, record)` lists a record's fields, for both directions. What a shared_ptr
// points to is stored once, in a table, and is shared again when read.

namespace cistern {
namespace packing {

template <typename T, template <typename...> class Template>
constexpr bool kIs = false;
template <template <typename...> class Template, typename... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

}  // namespace packing

template <typename Format>
class Packer {
 public:
  static constexpr bool kReads = false;

  template <typename T>
  std::string pack(const T& value) {
    std::string outer = std::exchange(out_, {});
    write(value);
    return std::exchange(out_, std::move(outer));
  }

  // The shared objects of all that was packed, which must have stayed alive.
  const std::vector<std::string>& table() const { return table_; }

  void operator()(const auto&... values) { (put(values), ...); }
  void require(bool /*holds*/) {}

 private:
  void put(const auto& value) {
    const std::size_t start = out_.size();
    out_ += '\0';
    write(value);
    std::size_t size = out_.size() - start - 1;
    std::size_t at = start;
    for (; size >= 0x80; size >>= 7) out_.insert(at++, 1, static_cast<char>(size | 0x80));
    out_[at] = static_cast<char>(size);
  }

  template <typename T>
  void write(const T& value) {
    using namespace packing;
    if constexpr (std::is_same_v<T, char>) {
      write(static_cast<unsigned char>(value));
    } else if constexpr (Number<T>) {
      for (auto rest = static_cast<std::uint64_t>(value); rest != 0; rest >>= 8) {
        out_ += static_cast<char>(rest);
      }
    } else if constexpr (std::is_same_v<T, Time>) {
      write(std::chrono::nanoseconds(value.time_since_epoch()).count());
    } else if constexpr (std::is_same_v<T, Duration>) {
      write(value.count());
    } else if constexpr (std::is_same_v<T, std::string>) {
      out_ += value;
    } else if constexpr (std::is_same_v<T, Buffer>) {
      out_ += value.view();
    } else if constexpr (std::is_pointer_v<T>) {
      // It may dangle, so it stands only for whichever shared object has its address.
      if (value != nullptr) write(number_of(value));
    } else if constexpr (kIs<T, std::shared_ptr>) {
      if (value) write(share(*value));
    } else if constexpr (kIs<T, std::optional> || kIs<T, std::unique_ptr>) {
      if (value) put(*value);
    } else if constexpr (kIs<T, std::pair>) {
      (*this)(value.first, value.second);
    } else if constexpr (kIs<T, std::variant>) {
      std::visit([&](const auto& held) { (*this)(value.index(), held); }, value);
    } else if constexpr (std::ranges::range<T>) {
      for (const auto& item : value) put(item);
    } else {
      Format::fields(*this, const_cast<T&>(value));
    }
  }

  // From 1.
  template <typename T>
  std::size_t number_of(const T* object) {
    const auto [entry, is_new] = numbers_.try_emplace({object, &typeid(T)}, table_.size() + 1);
    if (is_new) table_.emplace_back();
    return entry->second;
  }

  template <typename T>
  std::size_t share(const T& object) {
    const std::size_t number = number_of(&object);
    if (table_[number - 1].empty()) {
      std::string packed = '+' + pack(object);
      table_[number - 1] = std::move(packed);
    }
    return number;
  }

  std::string out_;
  std::vector<std::string> table_;
  absl::flat_hash_map<std::pair<const void*, const void*>, std::size_t> numbers_;
};

template <typename Format>
class Unpacker {
 public:
  static constexpr bool kReads = true;

  explicit Unpacker(std::vector<std::string> table = {})
      : table_(std::move(table)), shared_(table_.size()) {}

  void unpack(std::string_view bytes, auto& value) {
    const std::string_view outer = std::exchange(in_, bytes);
    read(value);
    in_ = outer;
  }

  // Whether all so far was well formed.
  bool ok() const { return ok_; }

  void operator()(auto&... values) { (take(values), ...); }
  // What was read is not well formed unless this holds.
  void require(bool holds) { ok_ &= holds; }

 private:
  void take(auto& value) {
    if (!in_.empty()) unpack(next(), value);
  }

  std::string_view next() {
    std::uint64_t size = 0;
    for (int shift = 0; shift < 64 && !in_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(in_.front());
      in_.remove_prefix(1);
      size |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte >= 0x80) continue;
      if (size > in_.size()) break;
      return std::exchange(in_, in_.substr(size)).substr(0, size);
    }
    ok_ = false;
    return in_ = {};
  }

  std::uint64_t number() {
    ok_ &= in_.size() <= sizeof(std::uint64_t);
    std::uint64_t value = 0;
    for (std::size_t i = in_.size(); i > 0; --i) {
      value = value << 8 | static_cast<unsigned char>(in_[i - 1]);
    }
    return value;
  }

  template <typename T>
  void read(T& value) {
    using namespace packing;
    if constexpr (Number<T>) {
      value = static_cast<T>(number());
    } else if constexpr (std::is_same_v<T, Time>) {
      value = Time(std::chrono::nanoseconds(number()));
    } else if constexpr (std::is_same_v<T, Duration>) {
      value = Duration(number());
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = in_;
    } else if constexpr (std::is_same_v<T, Buffer>) {
      value.clear();
      value.append(in_);
    } else if constexpr (std::is_pointer_v<T>) {
      value = shared<std::remove_pointer_t<T>>().get();
    } else if constexpr (kIs<T, std::shared_ptr>) {
      value = shared<typename T::element_type>();
    } else if constexpr (kIs<T, std::optional>) {
      value.reset();
      if (!in_.empty()) take(value.emplace(typename T::value_type{}));
    } else if constexpr (kIs<T, std::unique_ptr>) {
      value = in_.empty() ? nullptr : std::make_unique<typename T::element_type>();
      if (value) take(*value);
    } else if constexpr (kIs<T, std::pair>) {
      (*this)(value.first, value.second);
    } else if constexpr (kIs<T, std::variant>) {
      std::size_t index = 0;
      take(index);
      read_alternative<0>(index, value);
    } else if constexpr (std::ranges::range<T>) {
      read_items(value);
    } else {
      Format::fields(*this, value);
    }
  }

  template <std::size_t kIndex, typename Variant>
  void read_alternative(std::size_t index, Variant& value) {
    if constexpr (kIndex == std::variant_size_v<Variant>) {
      ok_ = false;
    } else if (index == kIndex) {
      take(value.template emplace<kIndex>());
    } else {
      read_alternative<kIndex + 1>(index, value);
    }
  }

  template <typename T>
  void read_items(T& items) {
    if constexpr (requires { typename T::mapped_type; }) {
      for (items.clear(); !in_.empty();) {
        std::pair<typename T::key_type, typename T::mapped_type> entry;
        take(entry);
        items.insert(std::move(entry));
      }
    } else if constexpr (requires { take(items.emplace_back()); }) {
      for (items.clear(); !in_.empty();) take(items.emplace_back());
    } else if constexpr (requires { items.clear(); }) {
      for (items.clear(); !in_.empty();) {
        typename T::value_type item{};
        take(item);
        items.insert(items.end(), std::move(item));
      }
    } else {
      for (auto& item : items) take(item);
    }
  }

  // `Format::make<T>(fill)` gives a new shared object, which `fill` reads into.
  template <typename T>
  std::shared_ptr<T> shared() {
    const std::uint64_t place = number();
    ok_ &= place <= table_.size();
    if (!ok_ || place == 0 || table_[place - 1].empty()) return nullptr;
    Shared& entry = shared_[place - 1];
    if (entry.type == nullptr) {
      entry.type = &typeid(T);
      entry.object = Format::template make<std::remove_const_t<T>>(
          [&](auto& object) { unpack(std::string_view(table_[place - 1]).substr(1), object); });
    }
    ok_ &= *entry.type == typeid(T);
    if (!ok_) return nullptr;
    return std::static_pointer_cast<T>(std::const_pointer_cast<void>(entry.object));
  }

  struct Shared {
    const std::type_info* type = nullptr;
    std::shared_ptr<const void> object;
  };

  std::string_view in_;
  std::vector<std::string> table_;
  std::vector<Shared> shared_;
  bool ok_ = true;
};

}  // namespace cistern
