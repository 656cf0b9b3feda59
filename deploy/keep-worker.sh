#!/bin/sh
# Runs `dask worker` with these arguments, and again whenever it exits.
#
# A worker exits when it loses its scheduler. If the container ended with it, so would every job
# that is running there.
trap 'kill "$worker" 2>/dev/null; wait; exit 0' INT TERM
while :; do
    dask worker "$@" &
    worker=$!
    wait "$worker"
    sleep 1
done
