"""The Debian packages that each job needs, installed when they are first missed."""

import functools
import hashlib
import re
import subprocess
import zipfile
from pathlib import Path

from harness import cache
from harness.shell import CHECKOUT, Failure, output_of, run_step, say

BUILD = """
    ca-certificates cmake cpio curl e2fsprogs gcc jq libarchive-dev libc6-dev libcurl4-openssl-dev
    libgnutls28-dev libinih-dev libjansson-dev libmicrohttpd-dev libseccomp-dev libsqlite3-dev
    libc-ares-dev libmnl-dev libnftnl-dev libssl-dev libsystemd-dev liburing-dev nftables
    ninja-build pkgconf
    libacl1-dev libbz2-dev liblz4-dev liblzma-dev libzstd-dev nettle-dev zlib1g-dev
""".split()
KERNEL = "bc bison flex libelf-dev linux-source-6.12 make xz-utils".split()
IMAGES = "mmdebstrap skopeo squashfs-tools squashfs-tools-ng umoci".split()
GVISOR = ["runsc"]
EMULATOR = "iproute2 kmod qemu-system-common qemu-system-x86".split()
BENCH = "crun iproute2 openssl procps qemu-system-x86 runsc".split()
CHECKS = """
    black clang-format clang-tidy flake8 git iproute2 libcmocka-dev mypy nodejs openssl procps
    python3-pytest python3-pytest-xdist r-cran-lintr shellcheck shfmt
""".split()

# From npm, with each one's SHA-256. None has a dependency.
FROM_NPM = {
    "biome": (
        "@biomejs/cli-linux-x64/-/cli-linux-x64-1.9.4",
        "3e38f0368640ac9d25cca30199a4070ee6179f330d9f0f432aac6e21020269d7",
    ),
    "typescript": (
        "typescript/-/typescript-5.6.3",
        "ef67f8d8ad895858024b7339d3e34bf112cae3c5db1f538c3079038b17ae30fa",
    ),
    "types/node": (
        "@types/node/-/node-18.11.18",
        "f0c9f0f79f31de880f64975b3f940003207445947d752328bdc06eecbdff08b1",
    ),
}

# Debian has no S3 server. This one is a static program.
SEAWEEDFS = (
    "https://conda.anaconda.org/conda-forge/linux-64/seaweedfs-4.18-hfc2019e_0.conda",
    "9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288",
)

UNPACK = CHECKOUT / "scripts/artifacts/unpack-package"
APT_LOCK = cache.ROOT / "apt"
APT = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=600"]


@functools.cache
def update_lists() -> None:
    run_step("reading the package lists", [*APT, "update"])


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
        with cache.locked(APT_LOCK):
            update_lists()
        name = package
        if package.startswith("linux-image"):
            found = re.search(r"Depends: (\S+)", output_of(["apt-cache", "depends", package]))
            if not found:
                raise Failure(f"apt has no {package}; add bookworm-security to its sources")
            name = found[1]
        run_step(f"fetching {package}", [UNPACK, folder, name])

    return cache.cached("package", cache.key_of(UNPACK, package), make)


def download(url: str, digest: str, path: Path) -> None:
    output_of(["curl", "-fsSL", "--retry", "3", "-o", path, url])
    if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
        raise Failure(f"{url} is not what it was")


def seaweedfs() -> Path:
    def make(folder: Path) -> None:
        say("fetching SeaweedFS, once")
        install(["zstd"])
        package = folder / "package"
        download(*SEAWEEDFS, package)
        with zipfile.ZipFile(package) as parts:
            files = parts.extract(
                next(name for name in parts.namelist() if name.startswith("pkg-")), folder
            )
        output_of(["tar", "--zstd", "-xf", files, "-C", folder, "bin/weed"])
        package.unlink()
        Path(files).unlink()

    return cache.cached("seaweedfs", cache.key_of(*SEAWEEDFS), make) / "bin/weed"


def javascript_tools() -> Path:
    """A folder with one for each of FROM_NPM."""

    def make(folder: Path) -> None:
        say("fetching the tools that check JavaScript, once")
        tarball = folder / "tarball"
        for name, (path, digest) in FROM_NPM.items():
            download(f"https://registry.npmjs.org/{path}.tgz", digest, tarball)
            (folder / name).mkdir(parents=True)
            output_of(["tar", "-xf", tarball, "--strip-components=1", "-C", folder / name])
        tarball.unlink()

    return cache.cached("javascript", cache.key_of(str(FROM_NPM)), make)
