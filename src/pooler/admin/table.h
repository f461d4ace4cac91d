#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/wire/buffer.h"

namespace cistern {

// One value of a result, in text. Nothing is NULL.
struct Cell {
  Cell(std::nullopt_t /*null*/) {}
  Cell(std::string value) : text(std::move(value)) {}
  Cell(std::string_view value) : text(value) {}
  Cell(const char* value) : text(value) {}
  template <std::integral Number>
  Cell(Number value) : text(std::to_string(value)) {}

  std::optional<std::string> text;
};

// Writes a result set.
class Table {
 public:
  // `columns` are names with spaces between. A name is of type text unless it ends in ":i" (int4),
  // ":q" (int8) or ":n" (numeric).
  Table(Buffer& out, std::string_view columns);
  void row(const std::vector<Cell>& cells);

 private:
  Buffer& out_;
};

}  // namespace cistern
