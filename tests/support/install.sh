#!/bin/sh
# Fetch the real servers that the tests use. What cannot be had is left out, and its tests say so.
cd "$(dirname "$0")/../.." || exit 1

missing=
need() { command -v "$1" >/dev/null || missing="$missing $2"; }
need java default-jre-headless
need mvn maven
need prometheus prometheus
need prometheus-alertmanager prometheus-alertmanager
need chromium "chromium fonts-liberation"

if [ -n "$missing" ]; then
    # Under systemd, Debian would start these servers on every interface. That is the owner's decision.
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && { [ ! -d /run/systemd/system ] || [ "${CI:-}" = true ]; }; then
        echo "Installing$missing"
        apt-get update -qq
        # shellcheck disable=SC2086
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
    else
        echo "Some tests will be skipped. To run them: sudo apt-get install --no-install-recommends$missing"
    fi
fi

if command -v mvn >/dev/null && ! cmp -s tests/support/pom.xml .cache/kafka/pom.xml; then
    echo "Fetching Apache Kafka"
    rm -rf .cache/kafka
    mvn --quiet --batch-mode --file tests/support/pom.xml dependency:copy-dependencies \
        -DoutputDirectory="$PWD/.cache/kafka/libs" && cp tests/support/pom.xml .cache/kafka/pom.xml
fi
exit 0
