"""What the checks need and Debian 12 lacks: from conda-forge and npm by hash, or Debian 13."""

import hashlib
import shutil
import zipfile
from pathlib import Path

from harness import cache, packages
from harness.shell import CHECKOUT, Command, Failure, output_of, run_step, say

CONDA_FORGE = "https://conda.anaconda.org/conda-forge/linux-64"
# Debian has no S3 server. This one is a static program.
SEAWEEDFS = {
    "seaweedfs-4.18-hfc2019e_0": "9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288",
}
# Debian's Node is too old for E2B's SDKs. The others are its libraries.
NODE = {
    "nodejs-22.22.3-h273caaf_0": "9516dbc3101c01d319286f4d8c51623b9ff7484614aafa66edcb35eccfef0b85",
    "icu-78.3-py310h44b86e0_2": "9f07834f0c546ab14d885ce0366285f61f44e326c0edd1fc63b8294e113ae432",
    "libgcc-16.2.0-ha9f2e26_7": "e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea",
    "libstdcxx-16.2.0-h934c35e_7": (
        "fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745"
    ),
    "libuv-1.52.1-h280c20c_1": "67761d0206f84140047a367eaf9befe03a7e157a29ee25aee0047b40801cc6b6",
    "libzlib-1.3.2-h25fd6f3_3": "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736",
    "openssl-3.6.5-h781a0a9_0": "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
}
CBMC = "cbmc libc6 libgcc-s1 libstdc++6 minisat zlib1g".split()
VIRTIOFSD = "virtiofsd libc6 libcap-ng0 libgcc-s1 libseccomp2".split()
RECIPES = CHECKOUT / "scripts/artifacts"
NEWER_APT = RECIPES / "newer-apt.sh"
NPM_MANIFESTS = [CHECKOUT / "tests/sdk" / name for name in ("package.json", "package-lock.json")]
SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt"


def unpack_conda(name: str, digest: str, folder: Path) -> None:
    package, url = folder / "package", f"{CONDA_FORGE}/{name}.conda"
    output_of(["curl", "-fsSL", "--retry", "3", "-o", package, url])
    if hashlib.sha256(package.read_bytes()).hexdigest() != digest:
        raise Failure(f"{url} is not what it was")
    with zipfile.ZipFile(package) as parts:
        files = Path(parts.extract(f"pkg-{name}.tar.zst", folder))
    output_of(["tar", "--zstd", "-xf", files, "-C", folder])
    package.unlink()
    files.unlink()


def from_conda_forge(title: str, wanted: dict[str, str]) -> Path:
    def make(folder: Path) -> None:
        say(f"fetching {title}, once")
        packages.install(["zstd"])
        for name, digest in wanted.items():
            unpack_conda(name, digest, folder)

    return cache.cached(title.lower(), cache.key_of(str(wanted)), make)


def seaweedfs() -> Path:
    return from_conda_forge("SeaweedFS", SEAWEEDFS) / "bin/weed"


def promtool() -> Path:
    package = "promtool" if packages.IS_DEBIAN_13 else "prometheus"
    return packages.unpacked(package) / "usr/bin/promtool"


def node() -> Path:
    return from_conda_forge("Node", NODE) / "bin/node"


def node_modules() -> Path:
    """The SDKs that the tests drive, and the tools that check JavaScript and OpenAPI."""

    def make(folder: Path) -> None:
        say("fetching packages from npm, once")
        for manifest in NPM_MANIFESTS:
            shutil.copy(manifest, folder)
        npm: list[str | Path] = [node(), node().with_name("npm"), "--prefix", folder]
        options = ["--ignore-scripts", "--no-audit", "--no-fund", f"--cache={folder}/downloads"]
        run_step(
            "fetching from npm",
            ["env", f"NODE_EXTRA_CA_CERTS={SYSTEM_ROOTS}", *npm, "ci", *options],
        )
        shutil.rmtree(folder / "downloads")

    return cache.cached("npm", cache.key_of(*NPM_MANIFESTS), make) / "node_modules"


def from_debian_13(wanted: list[str]) -> Path:
    """The files of those packages. The first names them all."""
    script = RECIPES / "unpack-newer"

    def make(folder: Path) -> None:
        say(f"fetching {wanted[0]}, once")
        packages.read_lists()
        run_step(f"fetching {wanted[0]}", [script, folder, *wanted])

    return cache.cached(wanted[0], cache.key_of(script, NEWER_APT, str(wanted)), make)


def with_own_libraries(wanted: list[str], program: str) -> Command:
    """It needs a newer C library, and so is started by that one's loader."""
    root = from_debian_13(wanted) / "usr"
    libraries = root / "lib/x86_64-linux-gnu"
    search = f"{libraries}:{root}/lib"
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", search, root / program]


def cbmc() -> Command:
    return with_own_libraries(CBMC, "bin/cbmc")


def virtiofsd() -> Command:
    return with_own_libraries(VIRTIOFSD, "libexec/virtiofsd")


def built_from_source(name: str, needs: list[str], *arguments: Path) -> Path:
    script = RECIPES / f"build-{name}"
    packages.install(needs)

    def make(folder: Path) -> None:
        say(f"building {name}, once: about five minutes of CPU time")
        packages.read_lists()
        run_step(f"building {name}", [script, folder, *arguments])

    return cache.cached(name, cache.key_of(script), make) / name


def qemu() -> Path:
    return built_from_source("qemu", packages.QEMU, from_debian_13(["meson"]))


def bochs() -> Path:
    return built_from_source("bochs", packages.BOCHS)


def bochs_bios() -> Path:
    return from_debian_13(["bochsbios"]) / "usr/share/bochs/BIOS-bochs-latest"
