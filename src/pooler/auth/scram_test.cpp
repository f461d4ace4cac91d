#include "pooler/auth/scram.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;

constexpr std::string_view kPlainOffer = "SCRAM-SHA-256\0\0"sv;

ScramKeys cheap_keys(std::string_view password) { return derive_scram_keys(password, {"salt", 1}); }

ScramServer server_with(std::string binding = "") {
  return {cheap_keys("right").verifier(), std::move(binding), "S"};
}

ScramClient client_for(const ScramServer& server, std::string_view binding = "",
                       ChannelBinding mode = ChannelBinding::Prefer) {
  return ScramClient::start(server.mechanisms(), mode, binding, "C").value();
}

// Runs the exchange, and gives the server's last word.
ScramResult<std::string> converse(ScramServer& server, ScramClient& client,
                                  std::string_view password) {
  const auto challenge = server.first(client.mechanism(), client.first_message());
  if (!challenge) return challenge;
  EXPECT_TRUE(client.read_challenge(*challenge));
  return server.finish(client.prove(derive_scram_keys(password, client.parameters())).value());
}

template <typename T>
std::string_view complaint(const ScramResult<T>& result) {
  return result ? "accepted" : result.error().message;
}

TEST(ScramServer, FollowsTheExampleInRfc7677) {
  const std::string nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
  const ScramKeys keys =
      derive_scram_keys("pencil", {*base64_decode("W22ZaJ0SNY7soEsUEjb6gQ=="), 4096});
  ScramServer server(keys.verifier(), "", nonce.substr(20));
  EXPECT_EQ(server.first("SCRAM-SHA-256", "n,,n=user,r=" + nonce.substr(0, 20)).value(),
            "r=" + nonce + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
  EXPECT_EQ(server.finish("c=biws,r=" + nonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")
                .value(),
            "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
  EXPECT_EQ(server.keys().client_key, keys.client_key);
}

TEST(Scram, RecoveredKeysLogInToAServerWithTheSameVerifier) {
  ScramServer pooler = server_with();
  ScramClient user = client_for(pooler);
  ASSERT_TRUE(converse(pooler, user, "right"));

  ScramServer postgres = server_with();
  ScramClient relay = client_for(postgres);
  ASSERT_TRUE(relay.read_challenge(*postgres.first(relay.mechanism(), relay.first_message())));
  const auto signature = postgres.finish(relay.prove(pooler.keys()).value());
  EXPECT_FALSE(relay.verified());
  EXPECT_TRUE(relay.verify(signature.value()));
  EXPECT_TRUE(relay.verified());
}

TEST(Scram, AnUnknownUserLooksLikeAWrongPassword) {
  ScramServer known(derive_scram_keys("right", stable_scram_parameters("ann", 2)).verifier(), "");
  ScramServer unknown = ScramServer::mock("ann", 2, "");
  ScramClient first = client_for(known);
  ScramClient second = client_for(unknown);
  const ScramError wrong = converse(known, first, "wrong").error();
  const ScramError missing = converse(unknown, second, "right").error();
  EXPECT_EQ(wrong.kind, ScramError::Kind::WrongProof);
  EXPECT_EQ(missing.kind, wrong.kind);
  EXPECT_EQ(missing.message, wrong.message);
  EXPECT_EQ(first.parameters(), second.parameters());
  EXPECT_NE(first.parameters(), stable_scram_parameters("bob", 2));
}

TEST(Scram, BindingWorksOnlyOnOneChannel) {
  for (std::string_view seen_by_client : {"ours", "another"}) {
    ScramServer server = server_with("ours");
    ScramClient client = client_for(server, seen_by_client, ChannelBinding::Require);
    EXPECT_EQ(client.mechanism(), "SCRAM-SHA-256-PLUS");
    EXPECT_EQ(complaint(converse(server, client, "right")),
              seen_by_client == "ours" ? "accepted" : "SCRAM channel binding check failed");
  }
}

TEST(Scram, EitherSideMayLackBinding) {
  ScramServer offering = server_with("ours");
  ScramClient declining = client_for(offering, "ours", ChannelBinding::Disable);
  EXPECT_TRUE(converse(offering, declining, "right"));
  ScramServer unable = server_with();
  ScramClient willing = client_for(unable, "ours");
  EXPECT_TRUE(converse(unable, willing, "right"));
}

TEST(Scram, ARemovedOfferOfBindingIsNoticed) {
  ScramServer server = server_with("ours");
  ScramClient client = ScramClient::start(kPlainOffer, ChannelBinding::Prefer, "ours").value();
  const ScramError error = converse(server, client, "right").error();
  EXPECT_THAT(error.message, HasSubstr("negotiation error"));
  EXPECT_EQ(error.kind, ScramError::Kind::WrongChannel);
  EXPECT_FALSE(ScramClient::start(kPlainOffer, ChannelBinding::Require, "ours"));
  EXPECT_FALSE(ScramClient::start(server.mechanisms(), ChannelBinding::Require, ""));
  EXPECT_FALSE(ScramClient::start("OAUTHBEARER\0\0"sv, ChannelBinding::Prefer, ""));
}

TEST(ScramServer, RefusesAMalformedFirstMessage) {
  for (std::string_view message :
       {""sv, "n,,"sv, "n,,r=C"sv, "n,,n=,r="sv, "n,,n=,r=C,"sv, "n,,n=,r=a b"sv, "n,,n=\0,r=C"sv,
        "n,,m=x,n=,r=C"sv, "n,,n=,r=C,m=x"sv, "n,a=bob,n=,r=C"sv, "x,,n=,r=C"sv,
        "p=tls-unique,,n=,r=C"sv, "p=tls-server-end-point,,n=,r=C"sv}) {
    EXPECT_FALSE(server_with("ours").first("SCRAM-SHA-256", message)) << message;
  }
  EXPECT_FALSE(server_with("ours").first("SCRAM-SHA-256-PLUS", "n,,n=,r=C"));
  EXPECT_FALSE(server_with().first("SCRAM-SHA-256-PLUS", "p=tls-server-end-point,,n=,r=C"));
  EXPECT_TRUE(server_with().first("SCRAM-SHA-256", "n,,n=,r=C,x=extension"));
}

TEST(ScramServer, RefusesEveryCutOrChangeOfAProof) {
  ScramServer server = server_with();
  ScramClient client = client_for(server);
  ASSERT_TRUE(client.read_challenge(*server.first(client.mechanism(), client.first_message())));
  const std::string proof = client.prove(cheap_keys("right")).value();
  for (std::size_t i = 0; i < proof.size(); ++i) {
    std::string changed = proof;
    changed[i] ^= 1;
    EXPECT_FALSE(ScramServer(server).finish(changed)) << changed;
    EXPECT_FALSE(ScramServer(server).finish(proof.substr(0, i))) << i;
  }
  EXPECT_TRUE(ScramServer(server).finish(proof));

  EXPECT_FALSE(server.finish(""));
  EXPECT_FALSE(server.finish(proof)) << "there is one attempt";
  EXPECT_FALSE(server_with().finish(proof)) << "it must follow the first message";
}

TEST(ScramClient, RefusesAMalformedChallenge) {
  for (auto message : {"", "r=CS", "r=C,s=YQ==,i=1", "r=XS,s=YQ==,i=1", "r=CS,s=,i=1",
                       "r=CS,s=Y,i=1", "r=CS,s=YQ==,i=0", "r=CS,s=YQ==,i=-1", "r=CS,s=YQ==,i=1x",
                       "r=CS,s=YQ==,i=2000000000", "r=CS,s=YQ==,i=", "m=x,r=CS,s=YQ==,i=1"}) {
    EXPECT_FALSE(client_for(server_with()).read_challenge(message)) << message;
  }
}

TEST(ScramClient, TrustsOnlyTheRightSignature) {
  ScramClient client = client_for(server_with());
  const std::string zeros = "v=" + base64_encode(std::string(32, '\0'));
  EXPECT_FALSE(ScramClient(client).verify(zeros));
  ASSERT_TRUE(client.read_challenge("r=CS,s=c2FsdA==,i=1"));
  EXPECT_THAT(complaint(ScramClient(client).prove(derive_scram_keys("right", {"other", 1}))),
              HasSubstr("salt"));
  ASSERT_TRUE(client.prove(cheap_keys("right")));
  for (const std::string& message : {zeros, std::string("v="), std::string("e=invalid-proof")}) {
    ScramClient attempt = client;
    EXPECT_FALSE(attempt.verify(message)) << message;
    EXPECT_FALSE(attempt.verified());
  }
}

}  // namespace
}  // namespace cistern
