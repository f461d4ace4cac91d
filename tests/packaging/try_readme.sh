#!/usr/bin/env bash
# Usage: try_readme.sh FILTER
#
# Runs as root inside a throwaway Debian system that has the repository in /srv/cistern.git.
set -euxo pipefail

apt-get install --yes --no-install-recommends git sudo
useradd --create-home --shell /bin/bash newcomer
echo "newcomer ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/newcomer
chown -R newcomer /srv/cistern.git

runuser --login newcomer -c 'git clone file:///srv/cistern.git'
runuser --login newcomer -c 'cd cistern && scripts/demo --once'
# These must work before the tests' packages are installed.
runuser --login newcomer -c 'cd cistern && scripts/package && scripts/build'
runuser --login newcomer -c "cd cistern && scripts/test ${1@Q}"
echo "all is well"
