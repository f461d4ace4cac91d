#pragma once

#include <optional>
#include <span>

#include "pooler/config/config.h"
#include "pooler/pool/group.h"
#include "pooler/session/session.h"

namespace cistern {

// What a class can match. All of it is borrowed.
struct Requester {
  std::string_view user;  // who logged in, which the pool's may not be
  std::string_view database;
  std::string_view application;
  std::string_view sql;  // empty if it is not known, or no class asks
};

// The client's application_name, without what application_name_add_host has put after it.
std::string_view application_of(const ClientSession& client, const Settings& settings);

// Whether any of the classes looks at a request's SQL.
bool match_sql(std::span<const ClassConfig> classes);

// The first class that the request matches, or null.
const ClassConfig* classify(std::span<const ClassConfig> classes, const Requester& requester);

// The group that a request queues in. It borrows from the arguments.
GroupSpec group_for(const ClassConfig* its_class, std::string_view application,
                    const Settings& settings);

}  // namespace cistern
