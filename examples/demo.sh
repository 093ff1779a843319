#!/bin/sh
# Record a made-up run, verify it, question it, and catch a falsified copy.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
cd "$directory"
cp "$examples/policy.yaml" "$examples/run.yaml" .
step() { printf '\n$ %s\n' "$1"; sh -c "$1"; }

step 'vfr record run.yaml --policy policy.yaml -o track.ttl'
step 'vfr verify track.ttl --policy policy.yaml'
step 'vfr query track.ttl --name checker-dissent'
step "sed 's/vfr:value 0.333333333333333333/vfr:value 0.2/' track.ttl > falsified.ttl"
if step 'vfr verify falsified.ttl --policy policy.yaml'; then exit 1; fi
