// Shared by the unit tests of the cache's folders.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "cache/store/store.h"

namespace cistern::cache {

inline constexpr Fork kTable{1663, 5, 16384, 0};
inline constexpr Fork kOtherTable{1663, 5, 16390, 0};

inline constexpr Clock::duration kAmpleTime = std::chrono::minutes(1);

inline Page page_of(int value) {
  Page page;
  page.bytes.fill(static_cast<std::byte>(value));
  return page;
}

// A store in a temporary directory.
class StoreFixture : public testing::Test {
 protected:
  static constexpr uint64_t kPages = 1024;

  void SetUp() override {
    directory_ = std::filesystem::temp_directory_path() / "cistern-cache-XXXXXX";
    ASSERT_NE(mkdtemp(directory_.data()), nullptr);
    folder_.emplace(Folder::open(directory_).value());
    reopen();
  }

  void TearDown() override { std::filesystem::remove_all(directory_); }

  void reopen(uint64_t pages = kPages) { store_ = Store::open(*folder_, pages).value(); }

  Probe probe(const PageKey& key) {
    return store_->index().probe(key, store_->index().generation(key.segment()), Index::Touch::Yes);
  }

  bool enqueue(const PageKey& key, int value, Store::Writer writer = Store::Writer::Filler) {
    return store_->offer(key, probe(key).ticket, page_of(value).bytes.data(), Admission::Always, 0,
                         writer);
  }

  bool load(const PageKey& key, const Ticket& ticket, const Page& page) {
    const auto location = store_->claim(key, ticket, Admission::Always, 0);
    const auto fill = location ? std::optional(Fill{key, *location}) : std::nullopt;
    return store_->write({&fill, 1}, {&page, 1}) == 1;
  }

  bool offer(const PageKey& key, int value) { return load(key, probe(key).ticket, page_of(value)); }

  // The value that a cached page is filled with.
  std::optional<int> cached(const PageKey& key) {
    const Probe found = probe(key);
    Page page;
    std::byte* target = page.bytes.data();
    if (!found.location || !store_->read(key, {&found, 1}, {&target, 1})) return {};
    return static_cast<int>(page.bytes.back());
  }

  std::string directory_;
  std::optional<Folder> folder_;
  std::unique_ptr<Store> store_;
};

}  // namespace cistern::cache
