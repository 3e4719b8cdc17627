#!/bin/sh
# Run linkgate with the password from a mounted secret, which `docker inspect` does not show.
set -eu
if [ -n "${PGPASSWORD_FILE:-}" ]; then
    PGPASSWORD=$(cat "$PGPASSWORD_FILE")
    export PGPASSWORD
fi
exec linkgate "$@"
