"""The Debian packages that each job needs, installed when they are first missed."""

import functools
import platform
import re
import subprocess
from pathlib import Path

from harness import cache
from harness.shell import CHECKOUT, Failure, output_of, run_step, say

RELEASE = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
IS_DEBIAN_13 = RELEASE == "trixie"

BUILD = """
    ca-certificates cmake cpio curl e2fsprogs gcc jq libarchive-dev libc6-dev libcurl4-openssl-dev
    libgnutls28-dev libinih-dev libjansson-dev libmicrohttpd-dev libseccomp-dev libsqlite3-dev
    libc-ares-dev libjose-dev libmnl-dev libnftnl-dev libssl-dev libsystemd-dev liburing-dev
    nftables ninja-build pkgconf python3-yaml
    libacl1-dev libbz2-dev liblz4-dev liblzma-dev libzstd-dev nettle-dev zlib1g-dev
""".split()
KERNEL = "bc bison flex libelf-dev linux-source-6.12 make xz-utils".split()
IMAGES = "erofs-utils mmdebstrap skopeo squashfs-tools squashfs-tools-ng umoci zstd".split()
GVISOR = "ca-certificates curl gcc libc6-dev unzip".split()
# With the libraries of HAProxy, which is only unpacked, so that no service starts.
FLEET = "iproute2 liblua5.3-0 libopentracing-c-wrapper0 openssl".split()
EMULATOR = "busybox-static cpio e2fsprogs iproute2 kmod xz-utils zstd".split()
QEMU = """
    build-essential bzip2 libfdt-dev libglib2.0-dev libslirp-dev ninja-build pkgconf python3-venv
    qemu-system-data seabios
""".split()
BOCHS = "build-essential diod genisoimage isolinux seabios socat syslinux-common".split()
BENCH = "crun iproute2 openssl procps qemu-system-x86 zstd".split()
SYSTEM = """
    ca-certificates curl e2fsprogs etcd-server haproxy jq libarchive13 libc-ares2 libinih1
    libjansson4 libmicrohttpd12 libsqlite3-0 nftables openssl procps skopeo squashfs-tools
    erofs-utils libjose0 squashfs-tools-ng sudo systemd umoci
""".split()
UNIT_TESTS = "clang erofs-utils libclang-rt-dev libcmocka-dev llvm squashfs-tools".split()
PROOFS = ["cadical"]
PACKAGING = "build-essential debhelper dpkg-dev".split()
LINTERS = """
    black clang-format clang-tidy flake8 mypy python3-typeshed r-cran-lintr shellcheck shfmt
""".split()
END_TO_END = """
    bzip2 git iproute2 lintian man-db openssl procps python3-botocore python3-jsonschema
    python3-pytest python3-pytest-xdist xz-utils zstd
""".split()

if IS_DEBIAN_13:
    RENAMED = {
        "libarchive13": "libarchive13t64",
        "liblua5.3-0": "liblua5.4-0",
        "libmicrohttpd12": "libmicrohttpd12t64",
        "libopentracing-c-wrapper0": "libopentracing-c-wrapper0t64",
    }
    FLEET = [RENAMED.get(name, name) for name in FLEET] + ["libjemalloc2"]
    SYSTEM = [RENAMED.get(name, name) for name in SYSTEM]

UNPACK = CHECKOUT / "scripts/artifacts/unpack-package"
APT_LOCK = cache.ROOT / "apt"
APT = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=600"]


@functools.cache
def update_lists() -> None:
    run_step("reading the package lists", [*APT, "update"])


def read_lists() -> None:
    with cache.locked(APT_LOCK):
        update_lists()


def install(packages: list[str]) -> None:
    """Tests run in several processes, and apt's own lock on its lists does not wait."""
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    with cache.locked(APT_LOCK):
        states = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
        missing = [name for name in packages if f"{name} installed" not in states]
        if missing:
            say(f"installing {' '.join(missing)}")
            update_lists()
            run_step("installing", [*APT, "install", "--yes", "--no-install-recommends", *missing])


def unpacked(package: str) -> Path:
    """A package's files, with nothing installed. A kernel's real package changes its name."""

    def make(folder: Path) -> None:
        say(f"fetching {package}, once")
        read_lists()
        name = package
        if package.startswith("linux-image"):
            found = re.search(r"Depends: (\S+)", output_of(["apt-cache", "depends", package]))
            if not found:
                raise Failure(f"apt has no {package}; add bookworm-security to its sources")
            name = found[1]
        run_step(f"fetching {package}", [UNPACK, folder, name])

    return cache.cached("package", cache.key_of(UNPACK, package, RELEASE), make)
