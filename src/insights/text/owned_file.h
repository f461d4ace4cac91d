#pragma once

#include <cstdio>
#include <memory>

namespace cistern::insights {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

using OwnedFile = std::unique_ptr<std::FILE, FileCloser>;

}  // namespace cistern::insights
