#include "pooler/session/conversation.h"

#include "pooler/sql/analysis.h"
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
  const bool is_free = is_dialect_free(sql);
  const Dialect dialect = is_free ? Dialect{} : dialect_of(client);
  if (const SqlAnalysis* analysis = dialect == Dialect{} ? analyse_sql(sql) : nullptr) {
    effects = analysis->effects;
  } else {
    effects.clear();
    scan_sql(sql, dialect, effects);
  }
  if (is_free || !dialect_in_doubt) return;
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
