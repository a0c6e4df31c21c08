#!/bin/bash
set -eu
if [ "$(id -u)" = 0 ]; then
  install -d -m 700 -o nobody "$PGDATA"
  exec setpriv --reuid=nobody --regid=nogroup --clear-groups bash "$0"
fi
if [ ! -f "$PGDATA/PG_VERSION" ]; then
  initdb --username=postgres --auth=scram-sha-256 --encoding=UTF8 --no-locale \
    --pwfile=<(printf '%s\n' "$POSTGRES_PASSWORD")
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
fi
exec postgres --listen_addresses='*' --unix_socket_directories=''
