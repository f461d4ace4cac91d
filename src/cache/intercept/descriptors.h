// What each of this process's descriptors refers to.
#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <variant>

#include "cache/intercept/relation_file.h"
#include "cache/intercept/temp_space.h"

namespace cistern::cache {

using OpenFile = std::variant<std::monostate, RelationFile, TempFile>;

// Entries never move, because signal handlers call write(2) and so look here.
class Descriptors {
 public:
  template <typename Kind>
  Kind* find(int fd) const {
    return std::get_if<Kind>(entry(fd));
  }

  template <typename Kind, typename Visit>
  void for_each(Visit visit) const {
    for (size_t chunk = 0; chunk < chunks_in_use_; ++chunk) {
      if (!chunks_[chunk]) continue;
      for (OpenFile& file : *chunks_[chunk]) {
        if (Kind* found = std::get_if<Kind>(&file)) visit(*found);
      }
    }
  }

  // Null if there is no memory for it.
  OpenFile* add(int fd) {
    const size_t chunk = static_cast<size_t>(fd) / kChunkSize;
    if (chunk < chunks_.size() && !chunks_[chunk]) {
      chunks_[chunk].reset(new (std::nothrow) Chunk);
      chunks_in_use_ = std::max(chunks_in_use_, chunk + 1);
    }
    return entry(fd);
  }

  void forget(int fd) {
    if (OpenFile* file = entry(fd)) file->emplace<std::monostate>();
  }

 private:
  static constexpr size_t kChunkSize = 128;
  using Chunk = std::array<OpenFile, kChunkSize>;

  OpenFile* entry(int fd) const {
    const size_t chunk = static_cast<size_t>(fd) / kChunkSize;
    if (chunk >= chunks_.size() || !chunks_[chunk]) return nullptr;
    return &(*chunks_[chunk])[fd % kChunkSize];
  }

  size_t chunks_in_use_ = 0;
  std::array<std::unique_ptr<Chunk>, 8192> chunks_;
};

}  // namespace cistern::cache
