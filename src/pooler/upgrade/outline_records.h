#pragma once

#include "pooler/control/supervisor.h"
#include "pooler/frontend/migration.h"
#include "pooler/upgrade/fields.h"

namespace cistern {

// Routes, and who each client and server is.

class OutlineWriter {
 public:
  explicit OutlineWriter(handover::Outline& outline) : outline_(outline) {}

  void add(const Route& route, const Config& config);
  void add(const ClientIdentity& client);
  void add(const ServerOutline& server);

 private:
  std::uint32_t place_of(const std::shared_ptr<const Defaults>& defaults);

  handover::Outline& outline_;
  // The keys are kept alive, so that no address is used twice.
  std::map<std::shared_ptr<const Defaults>, std::uint32_t> defaults_;
  std::map<std::shared_ptr<const Parameters>, std::uint32_t> reported_;
};

class OutlineReader {
 public:
  OutlineReader(const handover::Outline& outline, Directory& directory);

  // Gives the route what the old process had learnt.
  RoutePtr restore(const handover::Route& from) const;
  ClientIdentity read(const handover::Client& from) const;
  ServerOutline read(const handover::Server& from) const;

 private:
  Directory& directory_;
  std::vector<std::shared_ptr<const Parameters>> reported_;
  std::vector<std::shared_ptr<const Defaults>> defaults_;
};

// Whether servers that were opened for `target` are what `database` asks for.
bool is_same_target(const handover::Target& target, const DatabaseConfig& database);

}  // namespace cistern
