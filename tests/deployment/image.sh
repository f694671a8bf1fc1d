#!/bin/sh
# Build the Dockerfile with buildah, and try the image: `make image`. It takes root, but no container engine.
# With BASE unset, the base is made from this machine's Debian sources, so no image is pulled.
set -eu
cd "$(dirname "$0")/../.."
work=$PWD/.cache/image
address=127.0.0.1:${PORT:-19464}  # a chroot shares this machine's network

for program in buildah mmdebstrap curl; do
    command -v $program >/dev/null || { echo "$program is missing: apt-get install $program" >&2; exit 1; }
done
[ "$(id -u)" = 0 ] || { echo "This takes root. With Docker, run: docker build --tag perfward ." >&2; exit 1; }
mkdir -p "$work"
store() { buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs "$@"; }
inside() { store run --isolation chroot --env "PERFWARD_WEB__LISTEN_ADDRESS=$address" "$container" -- "$@"; }

if [ -z "${BASE:-}" ] && ! store inspect --type image localhost/base >/dev/null 2>&1; then
    set --
    for list in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
        [ ! -s $list ] || set -- "$@" $list
    done
    mmdebstrap --mode=root --variant=apt --include=python3,python3-venv,ca-certificates bookworm "$work/base.tar" "$@"
    container=$(store from scratch)
    store add --quiet "$container" "$work/base.tar" /
    store config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    store commit --quiet --rm "$container" localhost/base
    rm "$work/base.tar"
fi

# Behind a proxy with its own authority, the build trusts what pip trusts here. The image does not keep it.
store bud --isolation chroot --format docker --build-arg "BASE=${BASE:-localhost/base}" \
    ${PIP_CERT:+--volume "$PIP_CERT:/etc/ssl/certs/ca-certificates.crt:ro"} --tag localhost/perfward .
store rmi --prune >/dev/null

container=$(store from --pull-never localhost/perfward)
stop() { inside sh -c '[ ! -s demo.pid ] || { kill "$(cat demo.pid)" && rm demo.pid; }'; }
trap 'stop; wait; store rm "$container" >/dev/null' EXIT
check=$(store inspect --type image --format '{{index .Docker.Config.Healthcheck.Test 3}}' localhost/perfward)

echo "It runs as a user that cannot change the program"
inside sh -c '[ "$(id -u)" != 0 ] && [ ! -w /opt/perfward/bin/perfward ] && [ -w . ] && ssh -V'

echo "Ansible runs the shipped playbooks"
playbook=$(inside python -c 'from perfward.bundled import bundled; print(bundled("playbooks/block_io.yml"))')
inside ansible-playbook --inventory localhost, --connection local --check "$playbook" 2>&1 </dev/null |
    grep "Set block_io_device"

echo "The health check fails with no daemon"
if inside python -c "$check" 2>/dev/null; then
    echo "Something answers at $address; choose another PORT" >&2
    exit 1
fi

echo "The demo is healthy and gives verdicts"
inside sh -c 'echo $$ >demo.pid && exec perfward demo --speed 20 --web.listen-address "$0"' "$address" >"$work/demo.log" &
demo=$!
tries=120
until curl --silent --noproxy '*' "http://$address/metrics" | grep '^perfward_p_value'; do
    [ $((tries -= 1)) -gt 0 ] || { cat "$work/demo.log"; exit 1; }
    sleep 1
done
inside python -c "$check"

echo "It stops on SIGTERM"
stop
wait $demo

store push --quiet localhost/perfward "docker-archive:$work/new.tar:perfward:latest"
mv "$work/new.tar" "$work/perfward.tar"
echo "The image works. To use it: docker load --input .cache/image/perfward.tar"
