// What the server's file names mean. It names its own files relative to the data directory.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "cache/store/key.h"

namespace cistern::cache {

using Path = std::array<char, 256>;

class Layout {
 public:
  // `version_folder` is a tablespace's subfolder, such as "PG_15_202209061". It must outlive this.
  explicit Layout(const char* version_folder) : version_folder_(version_folder) {}

  // The segment of a permanent or unlogged relation that `path` names, if any.
  std::optional<Segment> segment_at(std::string_view path) const;
  Path path_of(const Segment& segment) const;

  // Whether `path` is a spill file or part of a temporary relation.
  bool is_temporary(std::string_view path) const;

 private:
  std::optional<uint32_t> take_tablespace(std::string_view& path) const;

  const char* version_folder_;
};

// Without any leading "./".
std::string_view plain_path(std::string_view path);

}  // namespace cistern::cache
