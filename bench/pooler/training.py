"""Gives the pooler a varied load, so that the compiler can learn which of its code is hot."""

from bench.pooler.lines import LINES
from bench.pooler.stage import Contender, set_stage
from harness.pooler import pooler_binary

LOADS = (
    "select1 epoll select extended prepared prepared-tls tpcb unshared one-client connect"
    " connect-tls wide-rows own-settings-read"
).split()


def main() -> None:
    with set_stage(seconds=1) as stage:
        for line in LINES:
            if line.name not in LOADS:
                continue
            settings = list(line.variants.values())[-1]
            contender = Contender("Cistern", pooler_binary(), settings)
            with line.experiment.pooled(stage, contender) as turn:
                turn()


if __name__ == "__main__":
    main()
