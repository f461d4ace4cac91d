"""User names beyond the 63 bytes that PostgreSQL keeps."""

import pytest

from harness.client import ServerError, scram_secret

ROLE = "n" * 63
LOOKING_UP = {"auth_type": "scram-sha-256", "auth_user": "postgres"}


@pytest.fixture(autouse=True)
def role(direct):
    admin = direct()
    admin.query(f"create user {ROLE} password '{scram_secret('sesame')}'")
    yield
    admin.query(f"drop user {ROLE}")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"passwords": {ROLE: "sesame"}}, id="listed"),
        pytest.param(LOOKING_UP, id="the query cuts the name"),
        pytest.param(
            {
                **LOOKING_UP,
                "auth_query": "select usename, passwd from pg_shadow where usename = $1::text",
            },
            id="the query finds no row",
        ),
    ],
)
def test_every_spelling_of_a_role_shares_its_pool_and_limits(cistern, direct, options):
    pooler = cistern(max_user_client_connections=3, **options)
    for name in (ROLE, ROLE + "x", ROLE + "y" * 100):
        expected = direct(name).value("select current_user")
        assert pooler.client("app", name, "sesame").value("select current_user") == expected
    with pytest.raises(ServerError, match="max_user_client_connections"):
        pooler.client("app", ROLE + "z", "sesame")
    assert [pool["user"] for pool in pooler.show("POOLS") if ROLE in pool["user"]] == [ROLE]


def test_a_longer_spelling_meets_the_hba_rule_of_the_role(new_pooler):
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba.conf", auth_user="postgres")
    pooler.write_file("hba.conf", f"host all {ROLE} all reject\nhost all all all md5\n")
    with pytest.raises(ServerError, match="login rejected"):
        pooler.start().client("app", ROLE + "x", "sesame")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"passwords": {ROLE: "other", ROLE + "@host": "own"}}, id="listed"),
        pytest.param(
            {"auth_user": "postgres", "auth_query": "select $1::text, 'own'"}, id="looked up"
        ),
    ],
)
def test_a_long_name_that_is_known_in_full_stays_whole(cistern, options):
    pooler = cistern(auth_type="md5", **options)
    assert pooler.client("app", ROLE + "@host", "own").value("select 1") == "1"
    assert pooler.show("SERVERS", user=ROLE + "@host")
