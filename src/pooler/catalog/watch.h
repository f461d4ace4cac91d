#pragma once

#include <optional>
#include <utility>

#include "pooler/catalog/knowledge.h"

namespace cistern {

// Keeps a database's KnowledgeStore up to date: says which query to send and when, and takes the
// replies. One thread at a time may use it.
//
// It looks at the catalog's versions about once a second, or less often where that would take more
// than a small share of the server's time, and reads the whole catalog again when they change.
class CatalogWatch {
 public:
  explicit CatalogWatch(KnowledgeStore& store) : store_(store) {}

  struct Query {
    std::string sql;
    bool brief;  // or else it is one of many, of which clients should go ahead
  };
  // Nothing means: ask again at `due`.
  std::optional<Query> next_query(Time now, int server_version,
                                  const std::vector<std::string>& state_functions);
  Time due() const { return due_; }
  bool mid_load() const { return builder_ && cursor_ != CatalogCursor{}; }

  // One of these follows each query. `took` is how long the server had it. Taking the replies to a
  // part of a large catalog computes for a while.
  void on_replies(std::string_view replies, Duration took, Time now);
  void on_failure(std::string reason, Time now);
  void on_unsent(Time now);

  // Whether a load since the last call has found that code now leaves what no scrub removes in
  // time. Any server may have run that code while it was still taken to be harmless.
  bool take_alarm() { return std::exchange(alarmed_, false); }

  struct Status {
    std::string problem;  // why the last attempt failed, if it did
    std::uint64_t loads = 0;
    Duration load_time{};
    Time confirmed_at = kNever;
  };
  const Status& status() const { return status_; }

 private:
  void on_versions(const CatalogVersions& found, Duration took, Time now);

  KnowledgeStore& store_;
  Status status_;
  std::vector<std::string> state_functions_;
  std::optional<CatalogVersions> versions_;  // of the whole that the store has, if that is any use
  std::uint64_t epoch_ = 0;                  // when the present look or load began
  Time due_;
  Time code_due_;
  Time relations_due_;

  std::optional<CatalogBuilder> builder_;  // during a load
  CatalogCursor cursor_;
  Time load_started_;
  bool alarmed_ = false;
};

}  // namespace cistern
