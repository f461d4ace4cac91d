#pragma once

#include "pooler/proxy/worker.h"

namespace cistern {

// The rules of the pooler's own conversations: nothing is tracked or translated.
const SessionRules& own_rules();

// A client session for such a conversation, in which the server is to have `settings`.
ClientSession own_session(const Server& server, Parameters settings);

// One request of the pooler's own, on a pooled server that it then releases. It owns itself.
class Errand final : Borrower, Alarm {
 public:
  struct Answer {
    std::string replies;  // whole messages, none of them an error
    std::shared_ptr<const Parameters> reported;
    Duration took;
  };
  struct Failure {
    Refusal refusal;
    bool from_query;  // or else no fit server could be had
  };
  using Done = std::move_only_function<void(std::expected<Answer, Failure>)>;

  // server_check_query, on a server that the pool counts as tended already.
  static void check(Worker& worker, Server& server);
  // Cleans up after a client. The server is closed if `sql` fails.
  static void reset(Worker& worker, Server& server, std::string_view sql);
  // Finds out whether the server takes these settings, and what it then reports.
  static void try_settings(Worker& worker, Server& server, Parameters settings, Done done);
  // Waits for a server, and runs `sql` with one argument under that server's own defaults.
  static void query(Worker& worker, std::shared_ptr<Route> route, std::string_view sql,
                    std::string_view argument, Errand*& handle, Done done);
  // Runs a simple Query that changes nothing, on the server as its last client left it.
  static void observe(Worker& worker, Server& server, std::string_view sql, Done done);
  // The same on an idle server or one that comes free in a moment. The pool opens none for it, nor,
  // if it is `brief`, for a client that waits behind it.
  static void observe(Worker& worker, const std::shared_ptr<Route>& route, std::string_view sql,
                      bool brief, Done done);
  // Ends with a failure, unless it has a server already. The handle lasts until `done` is called.
  void stop_waiting() {
    if (server_ == nullptr) on_alarm();
  }

 private:
  Errand(Worker& worker, std::shared_ptr<Route> route, Done done)
      : worker_(worker), route_(std::move(route)), done_(std::move(done)) {}
  ~Errand() override = default;

  static void tend(Worker& worker, Server& server, std::string_view sql, const char* on_failure);
  void begin(Server& server, Parameters settings);
  void set_tended(bool tended);
  void retry();
  void finish(std::optional<Refusal> failure);

  void on_server(Server& server) override;
  void on_no_server(const Refusal& refusal) override { finish(refusal); }
  void on_replies() override;
  void on_server_lost() override;
  void describe_link(ConnectionInfo& server) override;
  void on_alarm() override;

  Worker& worker_;
  std::shared_ptr<Route> route_;
  Done done_;
  Server* server_ = nullptr;
  const char* close_on_failure_ = nullptr;  // set when the errand tends the server
  bool observes_ = false;
  bool brief_ = true;
  bool tended_ = false;  // it counts as a server that will soon be back
  bool borrows_ = false;
  ClientSession session_;
  Stats stats_;
  Buffer request_;
  Buffer replies_;
};

// Resets, closes or just releases the server of a client that has gone, so that nothing of that
// client's reaches the next.
void clean_up_after_client(Worker& worker, Server& server);

}  // namespace cistern
