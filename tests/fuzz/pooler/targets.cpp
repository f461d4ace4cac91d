#include "targets.h"

namespace cistern::fuzz {

std::vector<Target> targets() {
  return {
      {"proxy_header", proxy_header},
      {"startup", startup},
      {"scram_server", scram_server},
      {"scram_client", scram_client},
      {"client_messages", client_messages},
      {"server_messages", server_messages},
      {"ini", ini},
      {"user_list", user_list},
      {"hba", hba},
      {"sql_lexer", sql_lexer},
      {"console_command", console_command},
      {"handover", handover},
  };
}

}  // namespace cistern::fuzz
