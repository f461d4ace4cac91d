#include "pooler/auth/secret.h"

#include <gtest/gtest.h>

#include <thread>

namespace cistern {
namespace {

using namespace std::string_view_literals;

// What PostgreSQL stores for user ann with the password "open sesame".
constexpr std::string_view kAnnMd5 = "md5cb180cfaecb3f6b626f18953057db826";
constexpr std::string_view kAnnScram =
    "SCRAM-SHA-256$4096:nj3JJcc3+UFzEUC0KgqwNg==$sJvJt2XSYFTi9NmzU6caZhxbnfy4WjfLEBczT/G3zL4=:"
    "40miOqpaRtO8qAqt31xbSVwfXPK8drWy6VSUeCTdfoA=";

TEST(Secret, APasswordIsCheckedAgainstEveryKind) {
  for (std::string_view stored : {"open sesame"sv, kAnnMd5, kAnnScram}) {
    const Secret secret = parse_secret(stored);
    EXPECT_TRUE(check_password(secret, "ann", "open sesame")) << stored;
    EXPECT_FALSE(check_password(secret, "ann", "open sesam")) << stored;
    EXPECT_FALSE(check_password(secret, "ann", "")) << stored;
  }
}

TEST(Secret, AStoredHashIsNotThePassword) {
  EXPECT_FALSE(check_password(parse_secret(kAnnMd5), "ann", kAnnMd5));
  EXPECT_FALSE(check_password(parse_secret(kAnnScram), "ann", kAnnScram));
}

TEST(Secret, WhatOnlyLooksHashedIsPlain) {
  for (std::string_view stored : {kAnnMd5.substr(0, 34), "md5CB180CFAECB3F6B626F18953057DB826"sv,
                                  kAnnScram.substr(0, kAnnScram.size() - 4), "SCRAM-SHA-256$$"sv}) {
    EXPECT_TRUE(std::holds_alternative<PlainPassword>(parse_secret(stored))) << stored;
  }
}

TEST(Secret, AnEmptyOneAdmitsNoOne) {
  const Secret secret = parse_secret("");
  EXPECT_FALSE(check_password(secret, "ann", ""));
  EXPECT_FALSE(md5_response(secret, "ann", "salt"));
  const std::string guess = *md5_response(Md5Hash{std::string(32, '0')}, "ann", "salt");
  EXPECT_FALSE(check_md5_response(secret, "ann", "salt", guess));
}

TEST(Secret, AnswersAndChecksAnMd5Challenge) {
  constexpr std::string_view kSalt = "\x01\x00\xfe\x04"sv;
  constexpr std::string_view kAnswer = "md57d7a175ec539c76a1001bb406caed433";
  for (std::string_view stored : {"open sesame"sv, kAnnMd5}) {
    EXPECT_EQ(md5_response(parse_secret(stored), "ann", kSalt), kAnswer);
    EXPECT_TRUE(check_md5_response(parse_secret(stored), "ann", kSalt, kAnswer));
    EXPECT_FALSE(check_md5_response(parse_secret(stored), "ann", "salt", kAnswer));
  }
  EXPECT_FALSE(check_md5_response(parse_secret(kAnnScram), "ann", kSalt, kAnswer));
}

// The verifiers are PostgreSQL's own for these passwords.
TEST(Secret, PasswordsArePreparedAsPostgresDoes) {
  const Secret normalized = parse_secret(
      "SCRAM-SHA-256$4096:mOL0WI0pWoAyMBvA1N+wSw==$RdFVYr7BZZXXtyuFZkrVvB6i6DrHvm/p7GAXYiriazg=:"
      "tc8xrf0Xo+bRrhyjAKVxbAty3ZThh/aYIcBuIzrL2X8=");
  EXPECT_TRUE(check_password(normalized, "", "I\u00ADX \u2168"));
  EXPECT_TRUE(check_password(normalized, "", "IX IX"));
  EXPECT_FALSE(check_password(normalized, "", "not UTF-8 \xFF\xE2"));

  const Secret prohibited = parse_secret(
      "SCRAM-SHA-256$4096:b4nbM++cUxtWq1KdadveAg==$4sipeZkzWphnzYdkox3ceDfwZNenIJF2bgjYtq3IYjk=:"
      "MLLWrklDexOU5/H3OwRIGfB8gKYqGwfFa5txsNF2k3Y=");
  EXPECT_TRUE(check_password(prohibited, "", "\u00AA\a"));
  EXPECT_FALSE(check_password(prohibited, "", "a\a"));
}

TEST(Base64, DecodesOnlyTheCanonicalForm) {
  for (std::string_view bytes : {""sv, "\0"sv, "a\0"sv, "abc"sv}) {
    EXPECT_EQ(base64_decode(base64_encode(bytes)), bytes);
  }
  for (auto text : {"YQ", "YR==", "Y===", "====", "YQ==YQ==", "    ", "YWJj\n\n\n\n", "YW.j"}) {
    EXPECT_FALSE(base64_decode(text)) << text;
  }
}

TEST(ScramKeyCache, FindsOnlyWhatWasDerived) {
  ScramKeyCache cache;
  EXPECT_FALSE(cache.find("a", {"salt", 1}));
  cache.derive("a", {"salt", 1});
  EXPECT_EQ(cache.find("a", {"salt", 1}).value().client_key,
            derive_scram_keys("a", {"salt", 1}).client_key);
  EXPECT_FALSE(cache.find("b", {"salt", 1}));
  EXPECT_FALSE(cache.find("a", {"salt", 2}));
  EXPECT_FALSE(cache.find("ta", {"sal", 1}));
}

TEST(ScramKeyCache, DropsTheLeastRecentlyUsed) {
  ScramKeyCache cache(2);
  for (auto password : {"a", "b", "a", "c"}) cache.derive(password, {"salt", 1});
  EXPECT_TRUE(cache.find("a", {"salt", 1}));
  EXPECT_FALSE(cache.find("b", {"salt", 1}));
}

TEST(ScramKeyCache, ServesSeveralThreads) {
  ScramKeyCache cache(3);
  const auto derive_many = [&cache] {
    for (int i = 0; i < 200; ++i) {
      const std::string password = std::to_string(i % 5);
      EXPECT_EQ(cache.derive(password, {"salt", 1}).client_key,
                derive_scram_keys(password, {"salt", 1}).client_key);
    }
  };
  const std::jthread first(derive_many);
  const std::jthread second(derive_many);
}

}  // namespace
}  // namespace cistern
