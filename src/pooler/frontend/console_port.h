#pragma once

#include "pooler/io/loop.h"

namespace cistern {

// A query sent to the console database.
struct ConsoleRequest {
  std::uint64_t client = 0;
  std::string user;
  bool owner = false;  // see ConsoleRole
  std::string text;
  Callback<std::string> reply;  // for any thread; takes whole messages, up to ReadyForQuery
};

// Answers such queries, on the control thread.
class ConsoleHandler {
 public:
  virtual void run(ConsoleRequest request) = 0;
  virtual void cancel(std::uint64_t client) = 0;
  virtual void on_left(std::uint64_t client) = 0;

 protected:
  ~ConsoleHandler() = default;
};

// How any worker reaches it.
class ConsolePort {
 public:
  explicit ConsolePort(Loop& control) : control_(control) {}
  // On the control thread, before its next pass. Null once nothing is to be answered.
  void connect(ConsoleHandler* handler) { *handler_ = handler; }

  void run(ConsoleRequest request) { post(&ConsoleHandler::run, std::move(request)); }
  void cancel(std::uint64_t client) { post(&ConsoleHandler::cancel, client); }
  void on_left(std::uint64_t client) { post(&ConsoleHandler::on_left, client); }

 private:
  template <typename Argument>
  void post(void (ConsoleHandler::*method)(Argument), Argument argument) {
    control_.post([this, method, argument = std::move(argument)]() mutable {
      if (*handler_ != nullptr) ((*handler_)->*method)(std::move(argument));
    });
  }

  Loop& control_;
  ControlOwned<ConsoleHandler*> handler_;
};

}  // namespace cistern
