#include "pooler/frontend/pending_request.h"

namespace cistern {
namespace {

std::vector<std::unique_ptr<PendingRequest>>& spare_requests() {
  thread_local std::vector<std::unique_ptr<PendingRequest>> spares;
  return spares;
}

}  // namespace

PendingRequest::Ptr PendingRequest::make(Time now) {
  auto& spares = spare_requests();
  if (spares.empty()) spares.push_back(std::make_unique<PendingRequest>());
  Ptr request(spares.back().release());
  spares.pop_back();
  request->since = now;
  request->shed_at = request->lost_at = kNever;
  request->trial = 0;
  request->visit.misses = 0;
  request->unsent = request->told_of_wait = false;
  return request;
}

void PendingRequest::Recycle::operator()(PendingRequest* request) const {
  constexpr std::size_t kMostSpares = 128;
  std::unique_ptr<PendingRequest> owned(request);
  request->stage.emplace<AtGate>();
  request->attempt.clear();
  request->visit.end();
  if (spare_requests().size() < kMostSpares) spare_requests().push_back(std::move(owned));
}

}  // namespace cistern
