#!/bin/sh
# Compile the application against a WildFly's own jars, and deploy it there as /shop/orders. Needs a JDK.
set -eu
home=${1:?usage: deploy.sh WILDFLY_HOME [SERVER_BASE_DIR]}
war=${2:-$home/standalone}/deployments/shop.war

jars=
for api in annotation ejb servlet; do
    for jar in "$home/modules/system/layers/base/jakarta/$api/api/main/"*.jar; do
        jars=$jars:$jar
    done
done
mkdir -p "$war/WEB-INF/classes"
javac -classpath "${jars#:}" -d "$war/WEB-INF/classes" "$(dirname "$0")"/*.java
touch "$war.dodeploy"
