#!/usr/bin/env bash
# Usage: try_packages.sh SERVER_PORT POOLER_PORT
#
# Runs as root inside a throwaway Debian system that has the packages in /tmp.
set -euxo pipefail
server_port=$1 pooler_port=$2
as() { setpriv --reuid "$1" --regid "$1" --init-groups "${@:2}"; }

# The pooler's own dependencies must bring every program that its service runs.
apt-get install --yes --no-install-recommends /tmp/cistern_*.deb
grep -oP '^Exec\w+=\K\S+' /usr/lib/systemd/system/cistern.service | xargs which
as cistern cistern --check /etc/cistern/cistern.ini

apt-get install --yes --no-install-recommends /tmp/*.deb logrotate
[[ $(stat -c '%U:%G %a' /etc/cistern) == "root:cistern 750" ]]

version=$(ls /usr/lib/postgresql)
install -d -o postgres -m 700 /cache
pg_conftool set port "$server_port"
pg_conftool set shared_preload_libraries cistern_cache
printf '%s\n' "cistern_cache.directory = '/cache'" "cistern_cache.size = '64MB'" \
  >"/etc/postgresql/$version/main/conf.d/cache.conf"
pg_ctlcluster "$version" main start
as postgres psql -p "$server_port" -c "create extension cistern_cache" \
  -c "create role alice login password 'sesame'" -c "create database alice owner alice"
grep 'cistern_cache starts empty' /var/log/postgresql/*.log

as postgres psql -p "$server_port" -Atc \
  "select format('\"%s\" \"%s\"', usename, passwd) from pg_shadow where usename = 'alice'" \
  >>/etc/cistern/userlist.txt
sed -i "s/5432/$server_port/; s/= 6432/= $pooler_port/; s/^;logfile/logfile/" /etc/cistern/cistern.ini
install -d -o cistern -g cistern /run/cistern /var/log/cistern # As systemd would.
as cistern cistern /etc/cistern/cistern.ini &
timeout 60 sh -c 'until grep -qs "process up" /var/log/cistern/cistern.log; do sleep 0.1; done'

backend() { PGPASSWORD=sesame psql -h 127.0.0.1 -p "$pooler_port" -U alice -Atc 'select pg_backend_pid() + 0'; }
first=$(backend)
[[ $(backend) == "$first" ]]
as cistern psql -h /run/cistern -p "$pooler_port" -U pgbouncer -c 'SHOW POOLS' | grep alice
cistern-insights churn /var/log/cistern/cistern.log | grep alice

logrotate --force /etc/logrotate.d/cistern
grep 'process up' /var/log/cistern/cistern.log.1
sleep 0.2 # The pooler looks for a moved file this often.
[[ $(backend) == "$first" ]]
timeout 60 sh -c 'until grep -qs "login attempt" /var/log/cistern/cistern.log; do sleep 0.1; done'

apt-get install --yes --reinstall /tmp/cistern_*.deb
grep alice /etc/cistern/userlist.txt
[[ $(backend) == "$first" ]]

pg_ctlcluster "$version" main stop
apt-get purge --yes cistern cistern-insights "postgresql-$version-cistern-cache"
[[ ! -e /etc/cistern && ! -e /usr/bin/cistern ]]
echo "all is well"
