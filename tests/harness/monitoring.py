"""Reads a pooler's metrics endpoint, or any other HTTP server on loopback."""

import http.client
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from harness.pooler import Pooler
from harness.system import LOOPBACK, free_port, wait_until


def metrics_address() -> str:
    """A value for metrics_listen."""
    return f"{LOOPBACK}:{free_port()}"


def fetch(address: str, path: str, method: str = "GET") -> tuple[int, str]:
    """The status and the body, or (0, "") if nothing answers at host:port."""
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        try:
            connection.request(method, path)
            response = connection.getresponse()
        except ConnectionError:
            return 0, ""
        return response.status, response.read().decode()


class Scrape:
    """A pooler's metrics at one moment."""

    def __init__(self, pooler: Pooler) -> None:
        address = str(pooler.settings["metrics_listen"])
        wait_until(lambda: fetch(address, "/healthz")[0], what="the metrics endpoint")
        status, self.text = fetch(address, "/metrics")
        assert status == 200, self.text
        families = text_string_to_metric_families(self.text)  # type: ignore[no-untyped-call]
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name: str, **labels: str) -> float:
        """The sum of the samples of cistern_NAME that have these labels. There must be some."""
        values: list[float] = [
            sample.value
            for sample in self.samples
            if sample.name == f"cistern_{name}" and labels.items() <= sample.labels.items()
        ]
        assert values, f"no cistern_{name} with {labels}"
        return sum(values)
