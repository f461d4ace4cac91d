#include "pooler/admin/table.h"

#include <algorithm>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

struct ColumnType {
  std::uint32_t oid;
  std::uint16_t size;
};

ColumnType column_type(std::string_view column) {
  if (column.ends_with(":i")) return {23, 4};
  if (column.ends_with(":q")) return {20, 8};
  return {column.ends_with(":n") ? 1700U : 25U, 0xffff};
}

}  // namespace

Table::Table(Buffer& out, std::string_view columns) : out_(out) {
  Writer description(out, backend::kRowDescription);
  description.u16(std::ranges::count(columns, ' ') + 1);
  while (!columns.empty()) {
    const std::string_view column = columns.substr(0, columns.find(' '));
    columns.remove_prefix(std::min(column.size() + 1, columns.size()));
    const ColumnType type = column_type(column);
    description.text(column.substr(0, column.find(':'))).u32(0).u16(0);
    description.u32(type.oid).u16(type.size).u32(0xffff'ffff).u16(0);
  }
}

void Table::row(const std::vector<Cell>& cells) {
  Writer row(out_, backend::kDataRow);
  row.u16(cells.size());
  for (const Cell& cell : cells) cell.text ? row.value(*cell.text) : row.null();
}

}  // namespace cistern
