"""Certificates and user lists that change on disk, and the metrics that tell of it."""

import shutil
import time

import pytest

from harness.client import ServerError
from harness.monitoring import Scrape, metrics_address
from harness.system import give_to_server, wait_until


def publish(pooler, certificate, key):
    """As the kubelet replaces a secret: a new folder, and one link moved."""
    folder = pooler.dir / certificate.stem
    folder.mkdir()
    for source, name in [(certificate, "tls.crt"), (key, "tls.key")]:
        give_to_server(shutil.copy(source, folder / name))
    (pooler.dir / "next").symlink_to(folder)
    (pooler.dir / "next").rename(pooler.dir / "data")


def test_a_new_certificate_is_used_and_a_broken_one_is_not(new_pooler, authority):
    pooler = new_pooler(
        client_tls_sslmode="allow",
        client_tls_cert_file="data/tls.crt",
        client_tls_key_file="data/tls.key",
        metrics_listen=metrics_address(),
    )
    first, mismatched, renewed = (authority.issue(days=days) for days in (2, 3, 30))

    def shown():
        return pooler.client(tls=authority.context()).socket.getpeercert(binary_form=True)

    def metric(name):
        return Scrape(pooler)(name, what="certificates")

    def days_left():
        end = Scrape(pooler)("certificate_expiry_timestamp_seconds", side="client")
        return round((end - time.time()) / 86400)

    publish(pooler, first.cert, first.key)
    old_client = pooler.start().client(tls=authority.context())
    pooler.admin("SET max_client_conn = 77")
    publish(pooler, mismatched.cert, first.key)
    wait_until(lambda: metric("reload_failing"))
    assert (shown(), days_left()) == (first.der(), 2)

    publish(pooler, renewed.cert, renewed.key)
    wait_until(lambda: days_left() == 30)
    assert shown() == renewed.der()
    assert (metric("reload_failing"), metric("reload_failures_total")) == (0, 1)
    assert old_client.value("select 1") == "1"
    assert pooler.show("CONFIG", key="max_client_conn", value=77)


def test_failed_reloads_are_counted(cistern):
    pooler = cistern(metrics_listen=metrics_address())

    def state(what):
        scrape = Scrape(pooler)
        return scrape("reload_failures_total", what=what), scrape("reload_failing", what=what)

    with pytest.raises(ServerError, match="RELOAD failed"):
        pooler.reload(pool_mode="sometimes")
    assert state("configuration") == (1, 1)
    pooler.reload(pool_mode="session")
    assert state("configuration") == (1, 0)

    users = (pooler.dir / "userlist.txt").rename(pooler.dir / "aside")
    wait_until(lambda: state("user_list")[1])
    pooler.client("app", "alice")
    users.rename(pooler.dir / "userlist.txt")
    wait_until(lambda: not state("user_list")[1])
