"""Reads through Django's ORM as fast as it can, and prints each second how many it has done.

Its arguments are the port, the number of processes, and `keep` or `reconnect`: whether a process
keeps its connection, or opens one for each request as Django does by default.
"""

import multiprocessing
import random
import sys
import time

import django  # type: ignore[import]
from django.conf import settings  # type: ignore[import]
from django.db import connection, models  # type: ignore[import]

READS_A_REQUEST = 5

database = {"NAME": "postgres", "USER": "postgres", "HOST": "127.0.0.1", "PORT": sys.argv[1]}
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}})
django.setup()


class Account(models.Model):  # type: ignore[misc]
    aid = models.IntegerField(primary_key=True)
    abalance = models.IntegerField()

    class Meta:
        app_label = "bank"
        db_table = "pgbench_accounts"


def serve(number: int) -> None:
    while True:
        for _ in range(READS_A_REQUEST):
            Account.objects.get(aid=random.randint(1, 100000))
        if sys.argv[3] == "reconnect":
            connection.close()
        done[number] += READS_A_REQUEST


done = multiprocessing.RawArray("q", int(sys.argv[2]))
workers = [multiprocessing.Process(target=serve, args=[n], daemon=True) for n in range(len(done))]
for worker in workers:
    worker.start()
while all(worker.is_alive() for worker in workers):
    before, start = sum(done), time.monotonic()
    time.sleep(1)
    print(f"qps: {(sum(done) - before) / (time.monotonic() - start)}", flush=True)
