#pragma once

#include <string>
#include <vector>

#include "pooler/session/type_path.h"

namespace cistern {

// What clients have left on a server that PostgreSQL has no way to remove.
struct Residue {
  std::vector<std::string> libraries;
  Parameters defined;  // custom settings, which are empty there and never again undefined
  bool used_temp_tables = false;  // so that temp_buffers can no longer change
  TypeKeys types;                 // that functions have kept for their variables
};

// Which residue would give a request another answer than a direct connection does.
struct ServerNeeds {
  std::vector<std::string> libraries;  // any but these
  std::vector<std::string> undefined;  // any of these settings
  bool fresh_temp = false;
  TypeKeys types;  // any others

  bool suits(const Residue& residue) const;
};

struct ClientSession;
struct ServerSession;

// What the request needs, if this server does not have it. `opening` is given inside a transaction,
// which can leave its server only before its first query.
std::optional<ServerNeeds> unmet_needs(const ClientSession& client, const ServerSession& server,
                                       const SqlEffects& request,
                                       const TypePath* opening = nullptr);

// Notes the custom settings that a request defines on both sides.
void note_definitions(const SqlEffects& request, ClientSession& client, ServerSession& server);
void define_on(ServerSession& server, std::string_view name);

}  // namespace cistern
