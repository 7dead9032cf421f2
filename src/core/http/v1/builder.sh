#!/bin/bash
# Runs as root in the session that builds an image. The core carries it within itself.
#   list_bases         leaves in bases the names that the Dockerfile has under localhost/
#   name_base KEY NAME gives that name to an image, or fails if the cache lacks it
#   add_base KEY USER FOLDER [NAME=VALUE]...  makes that image from base.tar
#   build [OPTION]...  from Dockerfile, or the context's, and context/
#   load               from given.tar, an OCI or Docker archive
#   tidy               leaves only the cache of steps, for a snapshot
# Both build and load leave the image's files in root, and its settings in settings.json.
set -euo pipefail
mkdir -p /build/context
cd /build

if ! use-disk /var/lib/containers && ! mountpoint --quiet /var/lib/containers; then
    mount --mkdir --bind /run/scratch /var/lib/containers
fi

export STORAGE_DRIVER=overlay

list_bases() {
    for file in Dockerfile context/{Containerfile,Dockerfile} /dev/null; do
        [[ ! -e $file ]] || break
    done
    sed -nE 's,(^\W*FROM\s+(--\S+\s+)*|.*\bfrom=)localhost/([[:alnum:]_.:-]+).*,\3,Ip' "$file" | sort -u >bases
}

name_base() {
    buildah tag "$1" "localhost/$2" &>/dev/null
}

# Buildah would copy and hash the files three times. It never reads a finished layer as an archive
# again, so it commits one that has only a mark, and tar fills that.
add_base() {
    container=$(buildah from scratch) mark=${1//\//-}
    touch "$(buildah mount "$container")/$mark"
    settings=(--user="$2" --workingdir="$3")
    # Buildah reads a value as a shell would.
    for each in "${@:4}"; do
        settings+=(--env="${each//[\\\$\"\']/\\&}")
    done
    buildah config "${settings[@]}" "$container"
    buildah commit --quiet --rm --format=docker --timestamp=0 "$container" "$1" >/dev/null
    found=(/var/lib/containers/storage/overlay/*/diff/"$mark")
    tar --extract --numeric-owner --xattrs --xattrs-include='security.*' --file=base.tar --directory="${found[0]%/*}"
    rm base.tar "${found[0]}"
}

# A session's own PATH has all of Docker's usual one, and the user's programs too.
unfold() {
    buildah inspect --type=image "$1" | jq -c '.OCIv1 | {os, architecture, config: (.config | {User, WorkingDir,
        Env: ((.Env // []) - ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"])})}' >settings.json
    ln -s "$(buildah mount "$(buildah from --pull=never "$1")")" root
}

build() {
    # As in Docker, a name without a registry is on Docker Hub.
    echo 'unqualified-search-registries = ["docker.io"]' >/etc/containers/registries.conf
    if [[ -f Dockerfile ]]; then
        set -- --file=Dockerfile "$@"
    fi
    buildah build --layers --isolation=chroot --format=docker --pull=newer --tag=built.localhost/image \
        "$@" context
    unfold built.localhost/image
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
    if (($(df --output=pcent /var/lib/containers | tr -dc 0-9) > 50)); then
        buildah rmi --prune >/dev/null
    fi
    if [[ ! -d /run/scratch ]]; then
        sync
        echo 3 >/proc/sys/vm/drop_caches
    fi
}

"$@"
