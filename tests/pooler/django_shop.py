"""A Django application that knows nothing of standbys. Its argument is the pooler's port.

Until its input ends, it adds a user and a group in a transaction, and reads them back outside one.
It prints each number that it has so added, and fails on a stale read.
"""

import itertools
import select
import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.db import OperationalError, connection, transaction

database = {"NAME": "app", "USER": "postgres", "HOST": "127.0.0.1", "PORT": sys.argv[1]}
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    USE_TZ=True,
)
django.setup()
call_command("migrate", verbosity=0)
users = django.apps.apps.get_model("auth.User").objects


@transaction.atomic
def add(name):
    users.create(username=name).groups.create(name=name)


def check(name):
    assert [group.name for group in users.get(username=name).groups.all()] == [name]


for number in map(str, itertools.count()):
    if select.select([sys.stdin], [], [], 0.02)[0]:
        break
    try:
        add(number)
    except OperationalError as error:
        if error.__cause__.pgcode != "40001":  # The outcome of its COMMIT is unknown.
            connection.close()
        continue
    check(number)
    print(number, flush=True)
