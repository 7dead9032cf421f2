# shellcheck shell=bash
# apt-get for Debian 13's archive, with lists of its own in ./apt, so the system's apt is not told.
# The archive is where this system gets its own packages, and is checked against the same keys.

newer_apt() {
    apt-get -o APT::Sandbox::User=root -o "Dir::Cache=$PWD/apt" -o "Dir::State::lists=$PWD/apt/lists" \
        -o "Dir::Etc::sourcelist=$PWD/apt/sources.list" -o "Dir::Etc::sourceparts=$PWD/apt/none" \
        -o Dir::State::status=/dev/null -o Acquire::Languages=none "$@"
}

# Its argument is deb or deb-src.
read_newer_lists() {
    local archive
    # shellcheck disable=SC2016
    archive=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    mkdir -p apt/lists/partial apt/none
    echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive trixie main" >apt/sources.list
    newer_apt --error-on=any update
}

# Leaves the source of that package, with Debian's patches, in ./source.
unpack_newer_source() {
    read_newer_lists deb-src
    newer_apt source --download-only "$1"
    dpkg-source --no-copy --extract ./*.dsc source
    rm -r apt ./*.dsc ./*.tar.*
}
