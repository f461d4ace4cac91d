#include "pooler/session/attempt.h"

#include <gtest/gtest.h>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

class AttemptTest : public testing::Test {
 protected:
  void add_query(std::string_view sql) { Writer(in_, frontend::kQuery).text(sql); }
  bool begin() { return attempt_.begin(client_, in_.view()); }
  void send(std::size_t bytes) {
    in_.consume(bytes);
    attempt_.note_sent(bytes);
  }

  ClientSession client_;
  Buffer in_;
  Attempt attempt_;
};

TEST_F(AttemptTest, KeepsOnlyAWholeBatchThatNobodyWaitsWithin) {
  Writer(in_, frontend::kParse).text("").text("select 1").u16(0);
  EXPECT_FALSE(begin());
  write_empty(in_, frontend::kFlush);
  EXPECT_FALSE(begin());
  add_query("select 2");
  EXPECT_FALSE(begin());
  in_.clear();
  add_query(std::string(Attempt::kLongest, ' '));
  EXPECT_FALSE(begin());
  EXPECT_FALSE(attempt_.holds());
}

TEST_F(AttemptTest, TheRestOfABatchIsWaitedForUnlessItsClientWaits) {
  const auto patience = [this] { return Attempt::patience_for(in_.view()); };
  Writer(in_, frontend::kExecute).text("").u32(0);
  const Duration before_flush = patience();
  write_empty(in_, frontend::kFlush);
  EXPECT_GT(patience(), Duration::zero());
  EXPECT_LT(patience(), before_flush);
  write_empty(in_, frontend::kSync);
  EXPECT_EQ(patience(), Duration::zero());
  EXPECT_TRUE(begin());

  in_.clear();
  Writer(in_, frontend::kDescribe).bytes("S").text("");
  write_empty(in_, frontend::kFlush);
  EXPECT_EQ(patience(), Duration::zero());
}

TEST_F(AttemptTest, RewindingPutsBackWhatWasSentAndUndoesItsStatements) {
  const auto old = std::make_shared<Statement>(std::string_view("select 0\0\0\0", 11));
  client_.statements["old"] = old;
  Writer(in_, frontend::kClose).bytes("S").text("old");
  const std::size_t first = in_.size();
  Writer(in_, frontend::kParse).text("new").text("select 1").u16(0);
  write_empty(in_, frontend::kSync);
  add_query("select 2");
  const std::string all(in_.view());

  ASSERT_TRUE(begin());
  for (const std::size_t sent : {first, attempt_.requests().size()}) {
    send(sent);
    client_.statements = {{"new", old}};
    write_empty(attempt_.replies(), backend::kParseComplete);
    attempt_.rewind(client_, in_);
    EXPECT_EQ(in_.view(), all);
    EXPECT_TRUE(attempt_.replies().empty());
    EXPECT_EQ(client_.statements, (decltype(client_.statements){{"old", old}}));
  }
}

TEST_F(AttemptTest, HoldsRepliesUntilTheClientMustSeeThem) {
  add_query("select 1");
  ASSERT_TRUE(begin());
  send(in_.size());
  write_error(attempt_.replies(), "ERROR", "40001", "conflict");
  EXPECT_EQ(attempt_.error(), "40001");
  EXPECT_FALSE(attempt_.is_overdue());
  write_notice(attempt_.replies(), "hello");
  EXPECT_TRUE(attempt_.is_overdue());

  const std::string replies(attempt_.replies().view());
  Buffer out;
  attempt_.show(out);
  EXPECT_EQ(out.view(), replies);
  EXPECT_FALSE(attempt_.holds());
}

TEST_F(AttemptTest, ALaterBatchThatHasBeenSentEndsIt) {
  add_query("select 1");
  add_query("commit");
  ASSERT_TRUE(begin());
  send(in_.size());
  EXPECT_TRUE(attempt_.is_overdue());
}

}  // namespace
}  // namespace cistern
