#include "pooler/session/request_facts.h"

#include "pooler/session/conversation.h"

namespace cistern {

void RequestFacts::analyse(const ClientSession& client, const SessionRules& rules,
                           std::string_view bytes, bool finds_short_read) {
  short_read = finds_short_read ? find_short_read(client, bytes) : std::nullopt;
  scanned_ = false;
  const auto message = peek_message(bytes);
  if (!message || !message->whole()) return;
  const bool parses = message->type == frontend::kParse;
  const bool link_scans =
      rules.translates() && (parses || rules.tracking) && message->size <= rules.max_session_state;
  if ((!parses && message->type != frontend::kQuery) || !(link_scans || short_read)) return;

  Reader reader(message->body());
  if (parses) reader.text();
  scan_for(client, reader.text(), effects_);
  scanned_ = true;
}

}  // namespace cistern
