"""Migrates Django's own applications, and prints what a server-side cursor and a query find."""

import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection

database = {"NAME": "app", "USER": "postgres", "HOST": "127.0.0.1", "PORT": sys.argv[1]}
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")],
    TIME_ZONE="Asia/Tokyo",
    USE_TZ=False,
    SECRET_KEY="test",
)
django.setup()
call_command("migrate", verbosity=0)

groups = django.apps.apps.get_model("auth.Group").objects
groups.bulk_create(groups.model(name=str(n)) for n in range(250))
print(sum(groups.filter(pk=group.pk).count() for group in groups.iterator(chunk_size=10)))
with connection.cursor() as cursor:
    cursor.execute("show timezone")
    print(*cursor.fetchone())
