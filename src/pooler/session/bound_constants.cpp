#include "pooler/session/bound_constants.h"

#include <absl/container/flat_hash_map.h>

#include "pooler/session/request_check.h"

namespace cistern {

ArgumentList bound_constants(std::string_view sql, std::string_view types, std::string_view bind) {
  absl::flat_hash_map<std::string_view, int> uses;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    if (token.kind == TokenKind::Parameter) ++uses[token.text];
  }
  Reader reader(types);
  std::vector<std::uint32_t> declared(reader.u16());
  for (std::uint32_t& type : declared) type = reader.u32();

  ArgumentList constants;
  for_each_text_parameter(bind, [&](int number, std::string_view value) {
    constants.resize(number);
    std::uint32_t type = constants.size() <= declared.size() ? declared[number - 1] : 0;
    // The server infers a type from the first use, and a later one gets that.
    if (type == 0 && uses['$' + std::to_string(number)] == 1)
      type = value == "\1" ? type_oid::kBool : type_oid::kText;
    constants.back().value = as_constant(value, type);
  });
  return constants;
}

}  // namespace cistern
