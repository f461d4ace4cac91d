#pragma once

#include "pooler/routing/route.h"
#include "pooler/session/request_facts.h"

namespace cistern {

// Where a request is to run.
enum class Path : std::uint8_t {
  OwnServer,       // on a server that its client borrows from the route's pool
  SharedPipeline,  // beside other clients' reads, if it has been seen to be fast
};

// Whether `choose_path` has any use for RequestFacts::short_read.
bool shares_pipelines(const Route::Shard& shard);

// Decides for a request that has been analysed, before any server is chosen.
Path choose_path(const RequestFacts& request, const ClientSession& client,
                 const Knowledge& catalog);

}  // namespace cistern
