#!/bin/bash
# Runs as root in the session that builds a Dockerfile. The command carries it within itself.
#   build [OPTION]...  makes /build/image.tar from /build/Dockerfile and /build/context
#   tidy               leaves only the cache of steps, for a snapshot
set -euo pipefail
store=/var/lib/containers disk=/dev/vdb

# Under KVM, layers are stacked on the disk beneath the root. gVisor cannot, and copies each.
driver=vfs
if [[ -b $disk ]]; then
    driver=overlay
    if ! mountpoint --quiet "$store"; then
        mount --mkdir "$disk" /run/build-disk
        mkdir -p /run/build-disk/containers
        mount --mkdir --bind /run/build-disk/containers "$store"
    fi
fi

buildah() {
    command buildah --storage-driver="$driver" "$@"
}

build() {
    # As in Docker, a name without a registry is on Docker Hub.
    echo 'unqualified-search-registries = ["docker.io"]' >/etc/containers/registries.conf
    buildah build --layers --isolation=chroot --format=docker --pull=newer --tag=localhost/built \
        --file=/build/Dockerfile "$@" /build/context
    buildah push --quiet --disable-compression localhost/built docker-archive:/build/image.tar
}

tidy() {
    rm -rf /build
    # Or the steps of earlier builds would leave no room for the next.
    if (($(df --output=pcent / | tr -dc 0-9) > 50)); then
        buildah rmi --prune >/dev/null
    fi
    if [[ -b $disk ]]; then
        sync
        echo 3 >/proc/sys/vm/drop_caches
    fi
}

"$@"
