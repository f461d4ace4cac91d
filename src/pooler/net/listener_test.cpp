#include "pooler/net/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>

#include "pooler/net/blocking_socket.h"
#include "pooler/net/credentials.h"
#include "pooler/net/test_support.h"

namespace cistern {
namespace {

using testing::HasSubstr;

class Listening : public NetTest {
 protected:
  std::string socket_file() const { return unix_socket_path(folder_, settings_.listen_port); }

  Fd accept_from(const Listener& listener) const {
    auto client =
        listener.is_unix()
            ? BlockingSocket::connect(settings_.unix_socket_dir, 0, settings_, generous_deadline())
            : BlockingSocket::connect(listener.address(), settings_, generous_deadline());
    EXPECT_TRUE(client.value().send("x"));
    pollfd entry{.fd = listener.fd(), .events = POLLIN};
    poll(&entry, 1, 60'000);
    return Fd(accept(listener.fd(), nullptr, nullptr));
  }

  static int option_of(const Fd& fd, int level, int option) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(fd.get(), level, option, &value, &size);
    return value;
  }
};

TEST_F(Listening, AcceptedSocketsInheritEveryOption) {
  settings_.listen_addr = {"127.0.0.1"};
  settings_.tcp_keepcnt = 3;
  settings_.tcp_keepidle = 44;
  settings_.tcp_keepintvl = 5;
  settings_.tcp_user_timeout = 6000;
  settings_.tcp_socket_buffer = 20000;
  const std::vector<Listener> listeners = open_listeners(settings_).value();
  const Fd fd = accept_from(listeners[0]);
  EXPECT_EQ(option_of(fd, IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_EQ(option_of(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
  EXPECT_EQ(option_of(fd, IPPROTO_TCP, TCP_KEEPCNT), 3);
  EXPECT_EQ(option_of(fd, IPPROTO_TCP, TCP_KEEPIDLE), 44);
  EXPECT_EQ(option_of(fd, IPPROTO_TCP, TCP_KEEPINTVL), 5);
  EXPECT_EQ(option_of(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), 6000);
  EXPECT_EQ(option_of(fd, SOL_SOCKET, SO_SNDBUF), 40000);  // Linux doubles it
  EXPECT_EQ(option_of(fd, SOL_SOCKET, SO_RCVBUF), 40000);
  EXPECT_LE(option_of(fd, IPPROTO_TCP, TCP_MAXSEG), 10000);
  EXPECT_EQ(local_address(fd.get()), listeners[0].address());
  EXPECT_FALSE(peer_credentials(fd.get()));

  listeners[0].tune(Settings());
  const Fd later = accept_from(listeners[0]);
  const Fd fresh(socket(AF_INET, SOCK_STREAM, 0));
  for (const int option : {TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_USER_TIMEOUT}) {
    EXPECT_EQ(option_of(later, IPPROTO_TCP, option), option_of(fresh, IPPROTO_TCP, option));
  }
}

TEST_F(Listening, BindsARepeatedAddressOnce) {
  settings_.listen_addr = {"127.0.0.1", "127.0.0.2", "127.0.0.1"};
  EXPECT_EQ(open_listeners(settings_).value().size(), 3U);  // with the Unix socket
}

TEST_F(Listening, SharesAPortOnlyWithSoReuseport) {
  settings_.unix_socket_dir = "";
  settings_.listen_addr = {"127.0.0.1"};
  settings_.so_reuseport = true;
  const std::vector<Listener> first = open_listeners(settings_).value();
  settings_.listen_port = first[0].address().port();
  EXPECT_TRUE(open_listeners(settings_));
  settings_.so_reuseport = false;
  EXPECT_EQ(open_listeners(settings_).error(),
            "cannot listen on " + first[0].name() + ": Address already in use");
}

TEST_F(Listening, NeedsSomewhereToListen) {
  settings_.unix_socket_dir = "";
  EXPECT_THAT(open_listeners(settings_).error(), HasSubstr("nowhere to listen"));
}

TEST_F(Listening, MakesAndRemovesItsSocketFile) {
  settings_.listen_port = 6543;
  settings_.unix_socket_mode = 0660;
  settings_.unix_socket_group = std::to_string(getgid());
  {
    const std::vector<Listener> listeners = open_listeners(settings_).value();
    EXPECT_EQ(listeners[0].name(), "unix:" + folder_ + "/.s.PGSQL.6543");
    EXPECT_EQ(listeners[0].address(), Address::unix_socket(6543));
    EXPECT_EQ(std::filesystem::status(socket_file()).permissions(), std::filesystem::perms(0660));
  }
  EXPECT_FALSE(std::filesystem::exists(socket_file()));
}

TEST_F(Listening, ReplacesAStaleSocketButNotALiveOne) {
  open_listeners(settings_).value()[0].disown_file();
  ASSERT_TRUE(std::filesystem::exists(socket_file()));
  const auto live = open_listeners(settings_);
  ASSERT_TRUE(live);
  EXPECT_THAT(open_listeners(settings_).error(), HasSubstr("unix socket is in use"));
  EXPECT_TRUE(std::filesystem::exists(socket_file()));
}

TEST_F(Listening, LeavesFilesThatAreNotItsOwn) {
  {
    const std::vector<Listener> listeners = open_listeners(settings_).value();
    std::filesystem::remove(socket_file());
    write_file(".s.PGSQL.0", "someone else's");
  }
  EXPECT_FALSE(open_listeners(settings_));
  EXPECT_TRUE(std::filesystem::is_regular_file(socket_file()));
}

TEST_F(Listening, RefusesAPathThatWouldBeCut) {
  settings_.unix_socket_dir += "/" + std::string(110, 'x');
  EXPECT_THAT(open_listeners(settings_).error(), HasSubstr("longer than 107 bytes"));
}

TEST_F(Listening, KnowsWhoConnectsToAnAbstractName) {
  settings_.unix_socket_dir = "@" + folder_;
  const std::vector<Listener> listeners = open_listeners(settings_).value();
  EXPECT_EQ(listeners[0].name(), "unix:@" + socket_file());
  const PeerCredentials peer = peer_credentials(accept_from(listeners[0]).get()).value();
  EXPECT_EQ(peer.pid, getpid());
  EXPECT_EQ(peer.uid, geteuid());
  EXPECT_EQ(os_user_name(0), "root");
}

TEST_F(Listening, PrefersTheSocketsFromSystemd) {
  const std::vector<Listener> passed = open_listeners(settings_).value();
  const std::string name = passed[0].name();
  const auto service = [&] {
    dup2(passed[0].fd(), 3);
    setenv("LISTEN_PID", std::to_string(getpid()).c_str(), 1);
    setenv("LISTEN_FDS", "1", 1);
    settings_.listen_addr = {"127.0.0.1"};
    const std::vector<Listener> listeners = open_listeners(settings_).value();
    return listeners.size() == 1 && listeners[0].name() == name ? 0 : 1;
  };
  EXPECT_EXIT(_exit(service()), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(std::filesystem::exists(socket_file()));
}

}  // namespace
}  // namespace cistern
