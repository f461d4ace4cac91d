"""auth_type = hba: the first matching line decides."""

import getpass

import pytest

from harness.client import ServerError

CONSOLE = "local pgbouncer postgres trust\n"


@pytest.fixture
def with_rules(new_pooler, client_tls, authority):
    def start(rules, ident="", **options):
        pooler = new_pooler(
            databases={"app": {}, "other": {}, "alice": {}},
            passwords={"alice": "sesame", "bob": "sesame"},
            auth_type="hba",
            auth_hba_file="hba.conf",
            auth_ident_file="ident.conf",
            client_tls_ca_file=authority.cert,
            **{**client_tls, **options},
        )
        pooler.write_file("hba.conf", CONSOLE + rules)
        pooler.write_file("ident.conf", ident)
        pooler.write_file("staff", "carol\nbob\n")
        return pooler.start()

    return start


def method(pooler, database="app", user="alice", **options):
    """How the user is let in, or None."""
    try:
        return pooler.client(database, user, "sesame", **options).login_method
    except ServerError:
        return None


def test_lines_match_by_database_and_user(with_rules):
    pooler = with_rules(
        """
        host sameuser   all    127.0.0.1/32              trust
        host other      alice  all                       reject
        host app,other  @staff 127.0.0.0 255.0.0.0       scram-sha-256
        host "app"      all    127.0.0.1/32              md5  # The rest.
        """
    )
    assert method(pooler, "alice", "alice") == "trust"
    assert method(pooler, "alice", "bob") is None
    assert method(pooler, "other", "alice") is None
    assert method(pooler, "other", "bob") == method(pooler, "app", "bob") == "scram"
    assert method(pooler, "app", "alice") == "md5"
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("app", "alice", "wrong")


def test_lines_match_by_transport_and_address(with_rules, authority):
    pooler = with_rules(
        """
        host      all all 127.0.0.2/31 trust
        host      all all ::/0         trust
        hostssl   all all 127.0.0.0/8  password
        hostnossl all all 127.0.0.0/8  scram-sha-256
        local     all all              md5
        """
    )
    assert method(pooler, tls=authority.context()) == "plain"
    assert method(pooler) == "scram"
    assert method(pooler, address=pooler.socket_path) == "md5"


def test_a_replication_line_is_for_physical_replication_only(with_rules):
    pooler = with_rules("host replication postgres all trust\nhost all all all reject")
    assert method(pooler, "app", "postgres", replication="true") == "trust"
    assert method(pooler, "app", "postgres", replication="database") is None
    assert method(pooler, "app", "postgres") is None


@pytest.mark.parametrize(
    "line",
    [
        "host all +outsiders all reject",
        "host samerole all all reject",
        "host all all samenet reject",
        "host all all localhost reject",
        "host all /^a all reject",
        "host all +staff all cert",
        "host all all all gss",
        "host all all all trust clientcert=verify-full",
    ],
)
def test_a_line_that_cannot_be_honoured_lets_no_one_through(with_rules, line):
    pooler = with_rules(f"{line}\nhost all all all trust\n")
    assert method(pooler) is None
    pooler.wait_for_log("hba.conf:2")


def test_peer_compares_the_account_or_its_map(with_rules):
    pooler = with_rules(
        "local app all peer map=staff\nlocal other all peer\n",
        f"staff {getpass.getuser()} alice\nstaff someone-else bob\n",
    )
    local = {"address": pooler.socket_path}
    assert method(pooler, "app", "alice", **local) == "trust"
    assert method(pooler, "app", "bob", **local) is None
    assert method(pooler, "other", "alice", **local) is None

    pooler.passwords[getpass.getuser()] = pooler.passwords["postgres"]
    pooler.databases["other"]["user"] = "bob"
    pooler.reload()
    assert method(pooler, "other", getpass.getuser(), **local) == "trust"


def test_cert_compares_the_common_name_or_its_map(with_rules, authority):
    pooler = with_rules(
        "hostssl app all all cert map=apps\nhostssl other all all cert\n",
        'apps "web shop" alice\n',
        client_tls_sslmode="verify-ca",
    )
    shop, bob = (authority.context(authority.issue(name)) for name in ("web shop", "bob"))
    assert method(pooler, "app", "alice", tls=shop) == "trust"
    assert method(pooler, "app", "bob", tls=shop) is None
    assert method(pooler, "app", "bob", tls=bob) is None
    assert method(pooler, "other", "bob", tls=bob) == "trust"
    assert method(pooler, "other", "alice", tls=shop) is None


def test_cert_never_takes_an_unverified_name(with_rules, authority, other_authority):
    pooler = with_rules("host all all all cert\n", client_tls_sslmode="allow")
    for tls in (authority.context(other_authority.issue("alice")), authority.context(), None):
        with pytest.raises((ServerError, OSError)):  # The handshake may fail.
            pooler.client("app", "alice", tls=tls)


def test_reload_reads_the_rules_again(with_rules):
    pooler = with_rules("host all all all trust\n")
    assert method(pooler) == "trust"
    pooler.write_file("hba.conf", f"\ufeff{CONSOLE}host\tall\tall\tall\tmd5".replace("\n", "\r\n"))
    pooler.reload()
    assert method(pooler) == "md5"


def test_a_replication_line_does_not_open_the_console(with_rules):
    pooler = with_rules("host replication all 127.0.0.1/32 trust\n")
    with pytest.raises(ServerError, match="takes no replication connections"):
        pooler.dial().login("postgres", "pgbouncer", parameters={"replication": "true"})
