#include "pooler/session/short_read.h"

#include <gtest/gtest.h>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// A letter for each message: d describes the statement, and D the portal.
bool is_short_read(std::string_view messages) {
  Buffer bytes;
  for (const char type : messages) {
    Writer writer(bytes, type == 'd' ? 'D' : type);
    if (type == 'P') writer.text("").text("select 1").u16(0);
    if (type == 'B') writer.text("").text("").u16(0).u16(0).u16(0);
    if (type == 'D' || type == 'd') writer.byte(type == 'd' ? 'S' : 'P').text("");
    if (type == 'E') writer.text("").u32(1);
  }
  return find_short_read({}, bytes.view()).has_value();
}

TEST(ShortRead, IsWhatDriversSendForOneStatement) {
  for (const char* messages : {"PBES", "PBDES", "PdBES", "PdS", "PBDEHS"})
    EXPECT_TRUE(is_short_read(messages)) << messages;
}

TEST(ShortRead, NeverUsesAStatementOrPortalThatItDidNotMake) {
  for (const char* messages : {"BES", "dS", "PES", "PDBES", "ES", "S", "PBE", "PBEPBES", "PBEBES"})
    EXPECT_FALSE(is_short_read(messages)) << messages;
}

}  // namespace
}  // namespace cistern
