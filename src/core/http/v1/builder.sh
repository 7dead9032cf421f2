#!/bin/bash
# Runs as root in the session that builds an image. The core carries it within itself.
#   has_base NAME      whether the cache has that image
#   add_base NAME      makes it from base.tar
#   build [OPTION]...  from Dockerfile, or the context's, and context/
#   load               from given.tar, an OCI or Docker archive
#   tidy               leaves only the cache of steps, for a snapshot
# Both build and load leave the image's files in root, and its settings in settings.json.
set -euo pipefail
mkdir -p /build/context
cd /build

# Under gVisor, each layer is a whole copy.
driver=vfs
if use-disk /var/lib/containers; then
    driver=overlay
fi

buildah() {
    command buildah --storage-driver="$driver" "$@"
}

has_base() {
    buildah inspect --type=image "$1" &>/dev/null
}

add_base() {
    container=$(buildah from scratch)
    buildah add --quiet "$container" base.tar /
    rm base.tar
    buildah commit --quiet --rm --format=docker --timestamp=0 "$container" "$1" >/dev/null
}

unfold() {
    buildah inspect --type=image "$1" | jq -c '.OCIv1 | {os, architecture, config: (.config | {User, WorkingDir, Env})}' >settings.json
    ln -s "$(buildah mount "$(buildah from --pull=never "$1")")" root
}

build() {
    # As in Docker, a name without a registry is on Docker Hub.
    echo 'unqualified-search-registries = ["docker.io"]' >/etc/containers/registries.conf
    if [[ -f Dockerfile ]]; then
        set -- --file=Dockerfile "$@"
    fi
    buildah build --layers --isolation=chroot --format=docker --pull=newer --tag=localhost/built \
        "$@" context
    unfold localhost/built
}

load() {
    image=$(buildah pull --quiet docker-archive:given.tar 2>/dev/null ||
        buildah pull --quiet oci-archive:given.tar)
    unfold "$image"
}

tidy() {
    buildah rm --all >/dev/null
    rm -rf /build
    # Or the steps of earlier builds would leave no room for the next.
    if (($(df --output=pcent / | tr -dc 0-9) > 50)); then
        buildah rmi --prune >/dev/null
    fi
    if [[ $driver == overlay ]]; then
        sync
        echo 3 >/proc/sys/vm/drop_caches
    fi
}

"$@"
