#include "pooler/session/conversation.h"

#include "pooler/sql/scanner.h"

namespace cistern {

Dialect dialect_of(const ClientSession& client) {
  const Parameters& reported = *client.reported;
  return Dialect::of(reported.find("client_encoding").value_or(""),
                     reported.find("server_encoding").value_or(""),
                     reported.find("standard_conforming_strings") != "off");
}

void scan_for(const ClientSession& client, std::string_view sql, SqlEffects& effects,
              bool dialect_in_doubt) {
  effects.clear();
  if (is_dialect_free(sql)) return scan_sql(sql, {}, effects);
  scan_sql(sql, dialect_of(client), effects);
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
