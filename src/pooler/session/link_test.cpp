#include "pooler/session/link.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "pooler/catalog/test_support.h"
#include "pooler/session/intake.h"
#include "pooler/session/process_registry.h"
#include "pooler/wire/writer.h"

namespace {
std::size_t allocations = 0;
}  // namespace

// All are replaced, and kept out of line, so that sanitizers and compilers see matching pairs.
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return operator new(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace cistern {
namespace {

using namespace std::literals;
using testing::HasSubstr;
using enum Link::Result::Kind;

std::string message(char type, std::string_view body = {}) {
  Buffer out;
  Writer(out, type).bytes(body);
  return std::string(out.view());
}

std::string query(const std::string& sql) { return message('Q', sql + '\0'); }
std::string parse(const std::string& name, const std::string& sql) {
  return message('P', name + '\0' + sql + "\0\0\0"s);
}
std::string call(const std::string& name) {
  return message('B', '\0' + name + "\0\0\0\0\0\0\0"s) + message('E', "\0\0\0\0\0"sv);
}
std::string end_batch() { return message('S'); }

// A server's replies, one for each letter. T and U describe rows of two different shapes.
std::string replies(std::string_view types) {
  std::string bytes;
  for (const char type : types) {
    switch (type) {
      case 'Z': bytes += message(type, "I"); break;
      case 'C': bytes += message(type, "SELECT 1\0"sv); break;
      case 'E': bytes += message(type, "SERROR\0VERROR\0C22012\0Mfailed\0\0"sv); break;
      case 't': bytes += message(type, "\0\0"sv); break;
      case 'T':
      case 'U': bytes += message('T', "\0\1"s + type + std::string(19, '\0')); break;
      default: bytes += message(type);
    }
  }
  return bytes;
}

ClientSession new_client(std::uint64_t id) {
  const auto reported = std::make_shared<const Parameters>();
  return {.id = id, .reported_at_login = reported, .reported = reported};
}

// The parameter is the size of the pieces in which bytes arrive. With 1, every message is split at
// every position.
class LinkTest : public testing::TestWithParam<std::size_t> {
 protected:
  LinkTest() {
    using catalog_row::table;
    knowledge_.set_whole(catalog_of({table("t"), table("account")}), 0, {});
    turn_to(client_);
  }

  void turn_to(ClientSession& client) { link_.begin(client, to_client_, rules_, stats_); }

  // Each returns the types of the messages that the other side then gets.
  std::string client_says(std::string_view bytes) {
    in_pieces(requests_, bytes, [&](auto all) { return link_.from_client(all, now_); });
    return drain(to_server_);
  }
  std::string server_says(std::string_view types) { return server_sends(replies(types)); }
  std::string server_sends(std::string_view bytes) {
    in_pieces(replies_, bytes, [&](auto all) { return link_.from_server(all, now_); });
    return drain(to_client_);
  }
  // What the server gets of requests that had to wait, or of the link's own.
  std::string resumed() { return client_says(""); }

  void prepare(const std::string& name, const std::string& sql) {
    client_says(parse(name, sql) + end_batch());
    ASSERT_EQ(server_says(written_.starts_with('C') ? "31tTZ" : "1tTZ"), "1Z");
  }

  SessionRules rules_{.mode = PoolMode::Transaction,
                      .tracking = true,
                      .max_prepared_statements = 1,
                      .max_session_state = 1 << 20};
  ClientSession client_ = new_client(1);
  ClientSession other_ = new_client(2);
  KnowledgeStore knowledge_;
  ProcessRegistry processes_;
  SessionContext pool_{knowledge_, processes_};
  ServerSession server_{.id = 3, .pool = &pool_};
  Stats stats_;
  Buffer to_client_;
  Buffer to_server_;
  Link link_{server_, to_server_};
  Time now_;
  std::string written_;  // the bytes of the messages last returned

 private:
  template <typename Take>
  void in_pieces(Buffer& pending, std::string_view bytes, Take take) {
    do {
      const std::string_view piece = bytes.substr(0, GetParam());
      feed(pending, piece, take);
      bytes.remove_prefix(piece.size());
    } while (!bytes.empty());
  }

  std::string drain(Buffer& out) {
    written_ = out.view();
    out.clear();
    std::string types;
    std::string_view rest = written_;
    while (const auto each = take_message(rest)) types += each->type;
    EXPECT_EQ(rest, "");
    return types;
  }

  Buffer requests_;
  Buffer replies_;
};

INSTANTIATE_TEST_SUITE_P(Pieces, LinkTest, testing::Values(1, 2, 3, 7, 1 << 20));

TEST_P(LinkTest, APlainQueryPassesUntouched) {
  client_says(query("select 1"));
  EXPECT_EQ(written_, query("select 1"));
  EXPECT_EQ(server_says("TDC"), "TDC");
  EXPECT_EQ(link_.settle().kind, Busy);
  EXPECT_EQ(server_says("Z"), "Z");
  EXPECT_EQ(link_.settle().kind, Free);
}

TEST_P(LinkTest, TheServerIsKeptUntilTheLastBatchAndItsTransactionEnd) {
  client_says(query("select 1") + query("select 2"));
  server_says("CZ");
  EXPECT_EQ(link_.settle().kind, Busy);
  server_sends(message('Z', "T"));
  EXPECT_EQ(link_.settle().kind, Busy);
}

TEST_P(LinkTest, ASyncDuringCopyInGetsNoReply) {
  rules_.tracking = false;
  turn_to(client_);
  client_says(parse("", "copy t from stdin") + call("") + end_batch());
  EXPECT_EQ(server_says("12G"), "12G");
  EXPECT_EQ(client_says(message('d', "1\n") + message('c') + end_batch()), "dcS");
  EXPECT_EQ(server_says("CZ"), "CZ");
  EXPECT_EQ(link_.settle().kind, Free);
}

TEST_P(LinkTest, DataAfterAFailedCopyNeedsNoServer) {
  const std::string trailing = message('d', "1\n") + message('c');
  const Intake intake = take_in(client_, trailing, rules_, to_client_);
  EXPECT_EQ(intake.need, Intake::Need::Bytes);
  EXPECT_EQ(intake.used, trailing.size());
}

TEST_P(LinkTest, AnErrorSkipsToASyncNotYetSentAndUndoesWhatWasSkipped) {
  client_says(parse("", "selec") + parse("a", "select 1"));
  EXPECT_EQ(server_says("E"), "E");
  EXPECT_EQ(link_.settle().kind, Busy);
  EXPECT_EQ(client_says(parse("b", "select 2") + query("select 3") + end_batch()), "S");
  EXPECT_EQ(server_says("Z"), "Z");
  EXPECT_EQ(link_.settle().kind, Free);
  EXPECT_TRUE(client_.statements.empty());
  EXPECT_TRUE(server_.statements.copies.empty());
}

TEST_P(LinkTest, AnEvictionFollowsTheBindsBeforeIt) {
  prepare("a", "select 1");
  EXPECT_EQ(client_says(call("a") + parse("b", "select 2") + end_batch()), "BECPDS");
  EXPECT_EQ(server_says("2DC31tTZ"), "2DC1Z");
}

TEST_P(LinkTest, RowsOfAnotherShapeNeverReachAnOldStatement) {
  prepare("old", "table t");
  turn_to(other_);
  EXPECT_EQ(client_says(parse("fresh", "table t") + end_batch()), "CPDS");
  EXPECT_EQ(server_says("31tUZ"), "1Z");
  turn_to(client_);
  EXPECT_EQ(client_says(call("old") + end_batch()), "CPDH");
  EXPECT_EQ(server_says("31tU"), "");
  resumed();
  EXPECT_EQ(server_says("EZ"), "EZ");
  EXPECT_THAT(written_, HasSubstr("cached plan must not change result type"));
}

TEST_P(LinkTest, TheSameTextUnderAnotherSearchPathIsAnotherStatement) {
  rules_.max_prepared_statements = 2;
  prepare("a", "table t");
  other_.settings.set("search_path", "b");
  server_.settings = other_.settings;
  turn_to(other_);
  prepare("a", "table t");
  EXPECT_EQ(server_.statements.copies.size(), 2U);
}

TEST_P(LinkTest, TheUnnamedStatementBelongsToItsClient) {
  client_says(parse("", "select 'mine'") + end_batch());
  server_says("1Z");
  turn_to(other_);
  EXPECT_EQ(client_says(call("") + end_batch()), "CBES");
  EXPECT_EQ(server_says("3EZ"), "EZ");
  turn_to(client_);
  EXPECT_EQ(client_says(call("") + end_batch()), "PBES");
  EXPECT_THAT(written_, HasSubstr("mine"));
  EXPECT_EQ(server_says("12DCZ"), "2DCZ");
}

TEST_P(LinkTest, SettingsAreProbedAndThenReplayedInTheSameWrite) {
  client_says(query("set a.b = 1"));
  EXPECT_EQ(server_says("CZ"), "CZ");
  EXPECT_EQ(link_.settle().kind, Busy);
  EXPECT_EQ(resumed(), "CPBECCCPBECCCPBECCS");
  const auto row = message('D', "\0\4\0\0\0\1s\0\0\0\3a.b\0\0\0\1x\0\0\0\0"sv);
  EXPECT_EQ(server_sends(replies("312C33312") + row + replies("C33312C33Z")), "");
  EXPECT_EQ(link_.settle().kind, Free);
  EXPECT_EQ(client_.settings.find("a.b"), "x");

  turn_to(other_);
  EXPECT_EQ(client_says(query("select 1")), "CPBECPBECPBEQ");
  EXPECT_THAT(written_, HasSubstr("RESET ALL"));
  EXPECT_EQ(server_says("312C312C312CTDCZ"), "TDCZ");
  turn_to(client_);
  EXPECT_EQ(client_says(query("select 1")), "BEPBEBEQ") << "BEGIN and COMMIT have stayed prepared";
}

TEST_P(LinkTest, AFailedPreludeHandsItsRequestBackBeforeAnythingRuns) {
  client_.settings.set("role", "dropped");
  EXPECT_EQ(client_says(query("select 1") + query("select 2")), "CPBEPBECPBEQ");
  EXPECT_EQ(server_says("312C12E"), "");
  EXPECT_EQ(link_.settle().kind, Resend);
  EXPECT_EQ(link_.settle().requests, query("select 1"));
}

TEST_P(LinkTest, APreludeGoesInsideAPlainBegin) {
  client_.settings.set("work_mem", "1MB");
  EXPECT_EQ(client_says(query("begin") + query("select 1")), "Q");
  EXPECT_EQ(written_, query("BEGIN ISOLATION LEVEL READ COMMITTED; SET \"work_mem\" TO E'1MB'; "
                            "COMMIT; begin"));
  EXPECT_EQ(server_says("CC"), "");
  EXPECT_EQ(resumed(), "");
  EXPECT_EQ(server_sends(replies("CC") + message('Z', "T")), "CZ");
  EXPECT_EQ(resumed(), "Q");
}

TEST_P(LinkTest, APreludeThatFailsInsideABeginHandsThatBack) {
  client_.settings.set("work_mem", "nonsense");
  client_says(query("begin"));
  EXPECT_EQ(server_says("CE"), "");
  EXPECT_EQ(link_.settle().kind, Resend);
  EXPECT_EQ(link_.settle().requests, query("begin"));
}

TEST_P(LinkTest, APreludeThatFailsOnASecondServerEndsTheConnection) {
  client_.settings.set("role", "dropped");
  client_.change_rare().restore_failed = true;
  client_says(query("select 1"));
  EXPECT_EQ(server_says("312C12E"), "");
  EXPECT_EQ(link_.settle().kind, Refused);
}

TEST_P(LinkTest, ARequestRunsOnTheSameServerEvenIfItsLookupFails) {
  EXPECT_EQ(client_says(query("table made_since")), "Q");
  EXPECT_TRUE(link_.running() && !link_.can_cancel()) << "that Query is the lookup";
  EXPECT_EQ(server_says("EZ"), "");
  EXPECT_EQ(link_.settle().kind, Busy);
  resumed();
  EXPECT_EQ(written_, query("table made_since"));
}

TEST_P(LinkTest, SteadyQueriesAllocateNothing) {
  prepare("a", "select $1");
  const std::pair<std::string, std::string> exchanges[] = {
      {query("select balance from account where name = 'someone with a long name'"),
       replies("TDCZ")},
      {parse("", "select balance from account where id = 1") + call("") + end_batch(),
       replies("12DCZ")},
      {call("a") + end_batch(), replies("2DCZ")},
  };
  const auto play = [&] {
    for (const auto& [request, reply] : exchanges) {
      turn_to(client_);
      link_.from_client(request, {});
      link_.from_server(reply, {});
      EXPECT_EQ(link_.settle().kind, Free);
      to_client_.clear();
      to_server_.clear();
    }
  };
  play();
  const std::size_t before = allocations;
  play();
  EXPECT_EQ(allocations, before);
}

// Two clients take turns, and each has waited since the last transaction began.
class HeadStartTest : public LinkTest {
 protected:
  HeadStartTest() {
    now_ += step_;
    server_.version = 15;
    server_.reported.set("session_authorization", server_.user);
    client_.reported = other_.reported = std::make_shared<const Parameters>(server_.reported);
  }

  std::string next_begins() {
    turn_to(++turns_ % 2 == 0 ? client_ : other_);
    link_.set_waiting_since(now_ - step_);
    now_ += step_;
    return client_says(query("begin"));
  }
  bool commit_has_head_start() {
    now_ += step_;
    knowledge_.confirm(0, now_);
    client_says(query("commit"));
    return written_ != query("commit");
  }
  // Returns whether the COMMIT had one.
  bool take_turn() {
    const bool is_sent = !next_begins().empty();
    EXPECT_EQ(server_sends(is_sent ? tag("BEGIN") + ready("T") : ""), "CZ");
    const bool has_one = commit_has_head_start();
    const std::string rest = has_one ? replies("CTDCC") + ready("T") : ready("I");
    EXPECT_EQ(server_sends(tag("COMMIT") + rest), "CZ");
    EXPECT_EQ(written_, tag("COMMIT") + ready("I"));
    EXPECT_EQ(link_.settle().kind, Free);
    return has_one;
  }
  void warm_up() {
    for (int turn = 0; turn < 3; ++turn) ASSERT_FALSE(take_turn());
    ASSERT_TRUE(take_turn());
  }
  static std::string tag(const std::string& text) { return message('C', text + '\0'); }
  static std::string ready(std::string_view status) { return message('Z', status); }

  Duration step_ = 1ms;
  int turns_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Whole, HeadStartTest, testing::Values(std::size_t{1000}));

TEST_P(HeadStartTest, TheNextBeginIsAnsweredAtOnce) {
  warm_up();
  EXPECT_EQ(next_begins(), "");
  EXPECT_EQ(server_sends(""), "CZ");
  EXPECT_EQ(written_, tag("BEGIN") + ready("T"));
}

TEST_P(HeadStartTest, ItScrubsAsAPreludeDoes) {
  warm_up();
  next_begins();
  server_sends("");
  ASSERT_TRUE(commit_has_head_start());
  const std::string scrub =
      written_.substr(written_.find("BEGIN"), written_.rfind("BEGIN") - written_.find("BEGIN"));
  server_sends(replies("E") + ready("I"));
  server_.ran = effect::kRunsCode;
  turn_to(turns_ % 2 == 0 ? other_ : client_);
  client_says(query("begin"));
  EXPECT_EQ(written_, query(scrub + "begin"));
}

TEST_P(HeadStartTest, AServerThatEndsAfterTheCommitHasAnsweredIt) {
  warm_up();
  next_begins();
  server_sends("");
  ASSERT_TRUE(commit_has_head_start());
  const std::string fatal = message('E', "SFATAL\0VFATAL\0C57P01\0Mterminating\0\0"sv);
  server_sends(tag("COMMIT") + fatal);
  EXPECT_EQ(written_, tag("COMMIT") + ready("I") + fatal);
  EXPECT_FALSE(link_.at_rest());
}

TEST_P(HeadStartTest, TheServerRestsOnceASecond) {
  warm_up();
  step_ = 40ms;
  int rests = 0;
  for (int turn = 0; turn < 45; ++turn) rests += take_turn() ? 0 : 1;
  EXPECT_EQ(rests, 3);
}

TEST_P(HeadStartTest, AFailedScrubIsHiddenAndCostsTheServer) {
  warm_up();
  next_begins();
  server_sends("");
  ASSERT_TRUE(commit_has_head_start());
  server_sends(tag("COMMIT") + replies("CE") + ready("E"));
  EXPECT_EQ(written_, tag("COMMIT") + ready("I"));
  EXPECT_TRUE(server_.tainted);
  client_says(query("select 1"));
  EXPECT_EQ(written_, query("COMMIT WORK"));
}

TEST_P(HeadStartTest, ACommitThatIsCancelledLeavesItsClientsFailedTransaction) {
  warm_up();
  next_begins();
  server_sends("");
  ASSERT_TRUE(commit_has_head_start());
  EXPECT_EQ(server_sends(replies("E") + ready("E")), "EZ");
  EXPECT_EQ(link_.status(), 'E');
  EXPECT_FALSE(link_.has_head_start());
}

TEST_P(HeadStartTest, AChangedCatalogTakesAScrubOfItsOwn) {
  warm_up();
  knowledge_.outdate();
  next_begins();
  EXPECT_EQ(written_, query("COMMIT WORK"));
  EXPECT_FALSE(link_.can_cancel());
  EXPECT_EQ(server_sends(tag("COMMIT") + ready("I")), "");
  EXPECT_EQ(link_.settle().kind, Busy) << "or the client would lose its turn";
  resumed();
  EXPECT_THAT(written_, HasSubstr("DISCARD PLANS"));
}

}  // namespace
}  // namespace cistern
