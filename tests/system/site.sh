#!/bin/bash
# Twenty simulated daemons follow a site's limit through a real Prometheus, with TLS and a password.
# Timed: the daemons run at the pace of the wall clock.
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
need openssl

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
	-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
sed 's/interval: 5s/interval: 2s/' "$root/packaging/prometheus/site.yml" >site.yml
python3 "$root/tests/system/site_limit.py"
same "the site follows its limit" $? 0
finish
