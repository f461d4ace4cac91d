"""Passwords checked by PAM, and by a real LDAP server."""

import glob
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.system import LOOPBACK, free_port, run, server_folder, wait_until

pytestmark = pytest.mark.threaded

BASE = "dc=cistern,dc=test"
PEOPLE = {"alice": "sesame", "by_plain": "sesame", "by_scram": "directory", "searcher": "finder"}

SLAPD_CONF = """\
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
loglevel 0
allow bind_anon_dn
TLSCertificateFile {identity.cert}
TLSCertificateKeyFile {identity.key}
database mdb
dbnosync
directory {folder}
suffix "{base}"
"""
PERSON = """
dn: uid={name},{base}
objectClass: inetOrgPerson
uid: {name}
cn: {name}
sn: {name}
mail: {name}@cistern.test
userPassword: {password}
"""


@pytest.fixture(scope="module")
def slapd(authority):
    """The ports of its plain and its TLS listener. It takes an empty password as anonymous."""
    folder = server_folder("cistern-slapd-")
    conf = folder / "slapd.conf"
    conf.write_text(SLAPD_CONF.format(folder=folder, base=BASE, identity=authority.issue()))
    entries = f"dn: {BASE}\nobjectClass: domain\ndc: cistern\n"
    entries += "".join(PERSON.format(name=n, password=p, base=BASE) for n, p in PEOPLE.items())
    run(["/usr/sbin/slapadd", "-f", conf], input=entries)
    ports = {"port": free_port(), "tls_port": free_port()}
    urls = f"ldap://{LOOPBACK}:{ports['port']} ldaps://{LOOPBACK}:{ports['tls_port']}"

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, ports["tls_port"])) == 0

    with subprocess.Popen(["/usr/sbin/slapd", "-d", "0", "-f", conf, "-h", urls]) as server:
        try:
            wait_until(listening, what="slapd to listen")
            yield ports
        finally:
            server.kill()
    shutil.rmtree(folder)


SERVER = f"ldapserver={LOOPBACK} ldapport={{port}}"
BIND = f'ldapprefix="uid=" ldapsuffix=",{BASE}"'
SEARCH = f'{SERVER} ldapbasedn="{BASE}"'
LDAP_OPTIONS = {
    "bind": f"{SERVER} {BIND}",
    "search": SEARCH,
    "search as a user": f'{SEARCH} ldapbinddn="uid=searcher,{BASE}" ldapbindpasswd=finder',
    "search by filter": f'{SEARCH} ldapsearchfilter="(mail=$username@cistern.test)"',
    "URL": f'ldapurl="ldap://{LOOPBACK}:{{port}}/{BASE}?cn?sub"',
    "StartTLS": f"{SERVER} ldaptls=1 {BIND}",
    "ldaps": f"ldapscheme=ldaps ldapserver={LOOPBACK} ldapport={{tls_port}} {BIND}",
}


def check_passwords(pooler, refusal):
    client = pooler.client("app", "alice", "sesame")
    assert (client.login_method, client.value("select current_user")) == ("plain", "alice")
    for user, password in [("alice", "wrong"), ("alice", ""), ("bob", "sesame"), ("al*", "sesame")]:
        with pytest.raises(ServerError, match=f"{refusal} authentication failed|empty password"):
            pooler.client("app", user, password)


@pytest.mark.parametrize("way", LDAP_OPTIONS)
def test_ldap_checks_passwords_by(new_pooler, slapd, authority, way):
    pooler = new_pooler(auth_type="ldap", auth_ldap_options=LDAP_OPTIONS[way].format(**slapd))
    check_passwords(pooler.start(env={"LDAPTLS_CACERT": str(authority.cert)}), "LDAP")
    assert "finder" not in pooler.log()


def test_ldap_in_an_hba_line_gives_a_password_that_also_serves_the_server(new_pooler, slapd):
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba.conf")
    pooler.write_file("hba.conf", f"host all all all ldap {SEARCH.format(**slapd)}\n")
    pooler.start()

    def visit(_):
        return pooler.client("app", "by_plain", "sesame").value("select current_user")

    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(visit, range(12))) == {"by_plain"}


@pytest.mark.parametrize(
    "entry, listed, refusals",
    [
        pytest.param({}, "outdated", 0, id="before the auth_file's"),
        pytest.param({"user": "by_plain", "password": "outdated"}, "", 1, id="after the entry's"),
    ],
)
def test_a_password_that_ldap_accepted_goes_to_the_server(cistern, slapd, entry, listed, refusals):
    pooler = cistern(
        auth_type="ldap",
        auth_ldap_options=SEARCH.format(**slapd),
        databases={"app": entry},
        passwords={"by_plain": listed},
    )
    with pytest.raises(ServerError, match="password authentication") if refusals else nullcontext():
        assert pooler.client("app", "by_plain", "sesame").value("select 1") == "1"
    assert pooler.log().count("server login failed") == refusals


def test_the_auth_file_serves_a_server_that_refuses_the_ldap_password(cistern, slapd):
    options = SEARCH.format(**slapd)
    pooler = cistern(auth_type="ldap", auth_ldap_options=options, passwords={"by_scram": "sesame"})
    assert pooler.client("app", "by_scram", "directory").value("select 1") == "1"
    assert pooler.log().count("server login failed") == 1


def test_an_ldap_server_that_hangs_delays_no_other_login(new_pooler, stand_in):
    mute = stand_in(lambda connection: None)
    options = LDAP_OPTIONS["bind"].format(port=mute.port)
    pooler = new_pooler(
        auth_type="hba", auth_hba_file="hba.conf", workers=1, passwords={"bob": "sesame"}
    )
    rules = f"host all alice all ldap {options}\nhost all bob all scram-sha-256\n"
    pooler.write_file("hba.conf", rules)
    stuck = [pooler.start().dial()] + [pooler.dial() for _ in range(7)]
    for client in stuck:
        client.send(m.startup({"user": "alice", "database": "app"}))
        client.reply("R")
        client.send(m.message("p", m.text("sesame")))
    wait_until(lambda: mute.connections)
    assert pooler.client("app", "bob", "sesame").value("select 1") == "1"
    assert all(client.silent(0) for client in stuck)
    stuck[0].vanish()
    mute.__exit__()
    assert "LDAP authentication failed" in str(stuck[1].last_words().error)


def test_pam_checks_passwords_and_accounts_as_the_service_pgbouncer(new_pooler, with_mounts):
    [module] = glob.glob("/usr/lib/*/pam_wrapper/pam_matrix.so")
    pooler = new_pooler(auth_type="pam")
    people = "alice:sesame:pgbouncer\nby_plain:sesame:pgbouncer\nbob:sesame:another-service\n"
    check = f"required {module} passdb={pooler.write_file('people', people)}"
    (pooler.dir / "pam.d").mkdir()
    for service in ("pgbouncer", "other"):  # PAM complains to syslog if `other` is missing.
        rule = check if service == "pgbouncer" else "required pam_deny.so"
        pooler.write_file(f"pam.d/{service}", f"auth {rule}\naccount {rule}\n")
    check_passwords(pooler.start(**with_mounts({"/etc/pam.d": pooler.dir / "pam.d"})), "PAM")
    assert pooler.client("app", "by_plain", "sesame").value("select 1") == "1"
