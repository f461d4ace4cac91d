#pragma once

#include "pooler/backend/lender.h"

namespace cistern {

// Requests of the pooler's own, each on a pooled server that it then releases.

// The rules of such a conversation: nothing is tracked or translated.
const SessionRules& own_rules();
// A client session for one, in which the server is to have `settings`.
ClientSession own_session(const Server& server, Parameters settings);

struct QueryAnswer {
  std::string replies;  // whole messages, none of them an error
  std::shared_ptr<const Parameters> reported;
  Duration took;
  Time connected_at;  // the server's, like the rest
  Address address;
  std::uint64_t postmaster = 0;  // see Defaults
};
struct QueryFailure {
  Refusal refusal;
  bool from_query;  // or else no fit server could be had
};
using QueryResult = std::expected<QueryAnswer, QueryFailure>;

// server_check_query, on a server that its pool counts as returning already.
void check_server(Lease lease);
// Cleans up after a client. The server is closed if `sql` fails.
void reset_server(Lease lease, std::string_view sql);
// For a server that no client takes with its head start.
void undo_head_start(Lease lease);
// Finds out whether the server takes these settings, and what it then reports.
void try_settings(Lease lease, Parameters settings, Callback<QueryResult> done);

// Waits for a server, and runs `sql` with one argument under that server's own defaults. Dropping
// the result gives up the wait, if it has no server yet.
[[nodiscard]] std::shared_ptr<void> run_query(Lender& lender, RoutePtr route, std::string_view sql,
                                              std::string_view argument,
                                              Callback<QueryResult> done);

// Runs a simple Query that changes nothing, on the server as its last client left it. `done` comes
// before the server goes to the next waiter.
void observe(Lease lease, std::string_view sql, Callback<QueryResult> done);
// The same on an idle server or one that comes free in a moment. The pool opens none for it, nor,
// if it is `brief`, for a client that waits behind it.
void observe(Lender& lender, RoutePtr route, std::string_view sql, bool brief,
             Callback<QueryResult> done);

// The same for a question that clients are waiting on: it goes ahead of them, and has a server
// opened if it must.
void ask_ahead(Lender& lender, RoutePtr route, std::string_view sql, Callback<QueryResult> done);

// Resets, closes or just releases the server of a client that has gone, so that nothing of that
// client's reaches the next.
void clean_up_after_client(Lease lease);

}  // namespace cistern
