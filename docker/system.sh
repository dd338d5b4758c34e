#!/bin/sh
# As root: what a bare Debian 12 lacks.
set -eu
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ca-certificates g++ jq make python3-venv
