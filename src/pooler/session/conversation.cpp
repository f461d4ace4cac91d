#include "pooler/session/conversation.h"

#include "pooler/sql/scanner.h"

namespace cistern {

Dialect Conversation::dialect() const {
  const Parameters& reported = *client->reported;
  return Dialect::of(reported.find("client_encoding").value_or(""),
                     reported.find("server_encoding").value_or(""), standard_strings());
}

void Conversation::scan(std::string_view sql, SqlEffects& effects) const {
  effects.clear();
  if (is_dialect_free(sql)) return scan_sql(sql, {}, effects);
  scan_sql(sql, dialect(), effects);
  if (!dialect_in_doubt) return;
  using enum Dialect::Multibyte;
  for (const auto multibyte : {None, ShiftJis, Pairs}) {
    for (const bool standard : {true, false}) {
      SqlEffects other;
      scan_sql(sql, {standard, multibyte, true}, other);
      effects.merge(other);
      effects.set_commands = std::max(effects.set_commands, other.set_commands);
    }
  }
}

}  // namespace cistern
