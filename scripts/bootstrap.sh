# shellcheck shell=bash
# What the scripts here share: become root, get Python, and hand over to the harness.

start_harness() {
    local module=$1 scripts
    shift
    scripts=$(dirname "$(realpath "$0")")

    export MAYFLY_CALLER_PATH=${MAYFLY_CALLER_PATH:-$PATH}
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "$0 needs root, to install packages and build jails. Run it as root." >&2
            exit 1
        fi
        exec sudo --preserve-env MAYFLY_CALLER="$UID" "$0" "$@"
    fi
    # The build uses Debian's own tools, and the sandboxes' uids must be able to run what it makes.
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin
    umask 022
    if ! /usr/bin/python3 -c 'import http.client' 2>/dev/null; then
        echo "Installing python3" >&2
        apt-get -qq update >&2
        DEBIAN_FRONTEND=noninteractive apt-get -qq install python3 </dev/null >&2
    fi
    # Isolated mode: the caller's own Python settings reach the caller's command, and not us.
    exec /usr/bin/python3 -IB -c '
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module(sys.argv.pop(1), run_name="__main__")' "$scripts" "harness.$module" "$@"
}
