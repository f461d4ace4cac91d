// Shared by the unit tests of the cache's folders.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "cache/store/store.h"

namespace cistern::cache {

inline constexpr Fork kTable{1663, 5, 16384, 0};
inline constexpr Fork kOtherTable{1663, 5, 16390, 0};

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

  bool offer(const PageKey& key, int value, Store::Writer writer = Store::Writer::Caller) {
    return store_->offer(key, probe(key).ticket, page_of(value).bytes.data(), Admission::Always, 0,
                         writer);
  }

  // The value that a cached page is filled with.
  std::optional<int> cached(const PageKey& key, Store::Access access = Store::Access::Random) {
    const Probe found = probe(key);
    Page page;
    std::byte* target = page.bytes.data();
    if (!found.location || !store_->read(key, {&found, 1}, {&target, 1}, access)) return {};
    return static_cast<int>(page.bytes.back());
  }

  std::string directory_;
  std::optional<Folder> folder_;
  std::unique_ptr<Store> store_;
};

}  // namespace cistern::cache
