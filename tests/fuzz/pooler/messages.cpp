// A logged-in conversation, with the fuzzer at either end of a Link.

#include <set>

#include "pooler/catalog/test_support.h"
#include "pooler/session/intake.h"
#include "pooler/session/link.h"
#include "pooler/session/process_registry.h"
#include "pooler/session/short_read.h"
#include "pooler/wire/writer.h"
#include "targets.h"

namespace cistern::fuzz {
namespace {

using namespace std::literals;

// What came of a conversation. A hash table's order decides that of the pooler's own Closes.
struct Transcript {
  std::string to_client;
  std::multiset<std::string> to_server;
  std::string refusal;

  bool operator==(const Transcript&) const = default;
};

// A client and a server that stay linked. The choice's low bits pick the rules.
class Pair {
 public:
  Pair(unsigned choice, std::size_t piece)
      : rules_{.mode = (choice & 3) == 3 ? PoolMode::Session : PoolMode::Transaction,
               .tracking = (choice & 3) < 2,
               .max_prepared_statements = 2,
               .max_session_state = (choice & 3) == 1 ? 600U : 1U << 20,
               .state_functions = {"listed"},
               .tracked_parameters = {"application_name"}},
        piece_(piece) {
    using namespace catalog_row;
    static const auto catalog =
        catalog_of({table("t"), built_in("nextval"), built_in("currval"), built_in("lastval"),
                    built_in("set_config"), built_in("pg_advisory_lock"), built_in("listed"),
                    function("f", "EXECUTE $1")});
    knowledge_.set_whole(catalog, 0, {});
    client_.id = server_.id = 1;
    client_.reported = client_.reported_at_login = std::make_shared<const Parameters>();
    if ((choice & 4) != 0) client_.startup.set("application_name", "fuzz");
    client_.settings = client_.startup;
    link_.begin(client_, to_client_, rules_, stats_);
  }

  void client_says(std::string_view bytes) {
    in_pieces(bytes, piece_, [this](std::string_view part) { relay(part); });
  }
  void server_says(std::string_view bytes) {
    in_pieces(bytes, piece_, [this](std::string_view part) {
      feed(replies_, part, [this](std::string_view all) { return link_.from_server(all, {}); });
    });
    const Link::Result result = link_.settle();
    if (result.kind == Link::Result::Kind::Free) link_.begin(client_, to_client_, rules_, stats_);
    relay({});
  }
  bool broken() { return link_.broken(); }

  // Takes the whole requests that the server has been sent.
  std::vector<std::string> take_requests() {
    std::vector<std::string> requests;
    std::string_view rest = to_server_.view();
    while (const auto message = take_message(rest)) requests.emplace_back(message->bytes);
    require(rest.empty() || link_.streaming() > 0, "the server gets whole messages");
    to_server_.consume(to_server_.size() - rest.size());
    // A request that is not yet whole waits for the prelude, which takes a Flush.
    for (const std::string& request : requests) {
      if (request[0] != frontend::kFlush) sent_.insert(request);
    }
    return requests;
  }

  Transcript finish() {
    take_requests();
    std::string_view rest = to_client_.view();
    while (take_message(rest)) continue;
    require(rest.empty() || link_.mid_message(), "the client gets whole messages");
    const Refusal* refusal = link_.settle(true).refusal;
    return {std::string(to_client_.view()), sent_, refusal != nullptr ? refusal->message : ""};
  }

  ClientSession& client() { return client_; }
  const SessionRules& rules() const { return rules_; }

 private:
  void relay(std::string_view part) {
    feed(requests_, part, [this](std::string_view all) { return link_.from_client(all, {}); });
  }

  SessionRules rules_;
  std::size_t piece_;
  ClientSession client_;
  KnowledgeStore knowledge_;
  ProcessRegistry processes_;
  SessionContext pool_{knowledge_, processes_};
  ServerSession server_{.version = 17, .has_plpgsql = true, .pool = &pool_};
  Stats stats_;
  Buffer requests_, replies_, to_client_, to_server_;
  Link link_{server_, to_server_};
  std::multiset<std::string> sent_;
};

// Agrees to every request but those that say "fail".
class AgreeableServer {
 public:
  void answer(std::string_view request, Buffer& out) {
    const char type = request[0];
    if (type == frontend::kSync) skipping_ = false;
    if (skipping_ || "Hdcf"sv.contains(type)) return;
    const bool simple = type == frontend::kQuery || type == frontend::kFunctionCall;
    if (request.contains("fail")) {
      write_error(out, "ERROR", "22012", "failed");
      skipping_ = !simple;
    } else if (type == frontend::kQuery || type == frontend::kExecute) {
      Writer(out, backend::kCommandComplete)
          .text(request.contains("DISCARD ALL") ? "DISCARD ALL" : "OK");
    } else if (type == frontend::kDescribe) {
      if (request[kHeaderSize] == 'S') Writer(out, backend::kParameterDescription).u16(0);
      write_empty(out, backend::kNoData);
    } else if (const std::size_t kind = "PBC"sv.find(type); kind != std::string_view::npos) {
      write_empty(out, "123"[kind]);
    }
    if (simple || type == frontend::kSync) write_ready(out, 'I');
  }

 private:
  bool skipping_ = false;
};

Transcript converse_with_client(unsigned choice, std::string_view bytes, std::size_t piece) {
  Pair pair(choice, piece);
  AgreeableServer server;
  pair.client_says(bytes);
  for (auto requests = pair.take_requests(); !requests.empty() && !pair.broken();
       requests = pair.take_requests()) {
    Buffer replies;
    for (const std::string& request : requests) server.answer(request, replies);
    pair.server_says(replies.view());
  }
  Transcript transcript = pair.finish();
  require(!transcript.refusal.contains("from the server"), "each reply finds its request");

  if (const auto read = find_short_read(pair.client(), bytes)) {
    require(bytes.starts_with(read->bytes), "a short read is the first request");
    note_short_read(pair.client(), read->bytes, transcript.to_client);
  }
  Buffer ignored;
  require(take_in(pair.client(), bytes, pair.rules(), ignored).used <= bytes.size(),
          "an unlinked client's bytes are used at most once");
  return transcript;
}

// Requests that between them make the router read every kind of reply.
void write_script(unsigned number, Buffer& out) {
  const auto query = [&](std::string_view sql) { Writer(out, frontend::kQuery).text(sql); };
  const auto call = [&](std::string_view name, std::string_view sql) {
    if (!sql.empty()) Writer(out, frontend::kParse).text(name).text(sql).u16(0);
    Writer(out, frontend::kBind).text("").text(name).u16(0).u16(0).u16(0);
    Writer(out, frontend::kExecute).text("").u32(0);
    write_empty(out, frontend::kSync);
  };
  switch (number % 6) {
    case 0: query("SELECT 1"); break;
    case 1: call("s", "SELECT 1"); break;
    case 2: query("SET a.b = 1; LISTEN c; CREATE TEMP TABLE t (); RESET ALL"); break;
    case 3: query("PREPARE s AS SELECT 1"); break;
    case 4: call("", "COPY t FROM STDIN"); break;
    default: query("DISCARD ALL");
  }
  call("s", "");
  call("", "SELECT nextval('n')");
  query("EXECUTE s");
}

Transcript converse_with_server(unsigned choice, std::string_view bytes, std::size_t piece) {
  Pair pair(choice, piece);
  Buffer script;
  write_script(choice / 8, script);
  pair.client_says(script.view());
  // The client's side moves only after a ReadyForQuery, so that it does so alike for any pieces.
  while (!bytes.empty() && !pair.broken()) {
    std::string_view rest = bytes;
    auto message = take_message(rest);
    while (message && message->type != backend::kReady) message = take_message(rest);
    const std::size_t size = message ? bytes.size() - rest.size() : bytes.size();
    pair.server_says(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return pair.finish();
}

}  // namespace

// A choice, then the client's bytes.
void client_messages(std::string_view input) {
  const unsigned choice = take_choice(input);
  require(converse_with_client(choice, input, kInOnePiece) ==
              converse_with_client(choice, input, 1 + choice / 8),
          "requests may be split anywhere");
}

// A choice, then the server's bytes.
void server_messages(std::string_view input) {
  const unsigned choice = take_choice(input);
  require(converse_with_server(choice, input, kInOnePiece) ==
              converse_with_server(choice, input, 1 + choice / 48),
          "replies may be split anywhere");
}

}  // namespace cistern::fuzz
