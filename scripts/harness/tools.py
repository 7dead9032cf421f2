"""What the checks need and Debian 12 lacks: from conda-forge and npm by hash, or Debian 13."""

import hashlib
import json
import re
import shutil
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

from harness import cache, packages
from harness.shell import CHECKOUT, Command, Failure, output_of, run_step, say

CONDA_FORGE = "https://conda.anaconda.org/conda-forge/linux-64"
# Debian has no S3 server. This one is a static program.
SEAWEEDFS = {
    "seaweedfs-4.18-hfc2019e_0": "9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288",
}
# Nor has it a vault.
VAULT = {
    "vault-2.0.1-hfc2019e_0": "c76ca68dffd0ef1a685e5261e1e4ab9b40afc7e45ddc599b39cd65eddaef3f95",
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
# Debian 12's Python is too old for some of the agent frameworks. The others are its libraries.
PYTHON = {
    "python-3.13.16-hf47f18c_102_cp313": (
        "38d9b47548304992a6bcdc9bc5472730a77178047ecee142381acf626984c5d2"
    ),
    "bzip2-1.0.8-hda65f42_10": "1a0d382c515ebf55f8ee1f38c8b81bc95af5c2acc42ad53b66bc5df932032f96",
    "libexpat-2.8.5-hd2095e1_0": "6de73033a7c5f712c9c5a54124e4581e025691029835e5bceaf10a333a7e7bc0",
    "libffi-3.7.0-h81df57d_1": "c8c7583ef063bc3c430f1d48298e5ad24f796a35c22ed5b14183325825a61106",
    "liblzma-5.8.3-hb03c661_1": "9787df8c22a59c9a70d3e5a10db9ad663485e75e9ccc3f09bd092cb7b95e0dab",
    "libmpdec-4.0.0-hb03c661_2": "46820b4a835e175940ae20bec00fdddaff804cda27a1408ab1b95e77a2196437",
    "libpython-3.13.16-hd51c5da_102_cp313": (
        "87aa891c1e06aee56aabadf3ac0a1fd07432aa7f3834c24f3baccffcebe9f8bb"
    ),
    "libsqlite-3.54.1-h0737f62_100": (
        "107ba2f9134b45a6fdaf8d2485f432e3a643fdfaf711a325d0c9139b580b3523"
    ),
    "libuuid-2.42.4-hcfc3c73_0": "f34b8d1de9a2bf62476d8608057d9b8a918d97444236dc53a47128f2fae79041",
    "ncurses-6.6-hdb14827_1": "5d46557214ed184381dafe835b7c94a474a1c3b307a08a250b1ea4779b44ffb3",
    "readline-8.3-hd6e31c0_1": "01b3fe073a66e321970d09e04b388708f8cbdca5cdfbfcb7c9eeb470ad10383d",
    **{name: digest for name, digest in NODE.items() if re.match("libzlib|openssl", name)},
}
CBMC = "cbmc libc6 libgcc-s1 libstdc++6 minisat zlib1g".split()
VIRTIOFSD = "virtiofsd libc6 libcap-ng0 libgcc-s1 libseccomp2".split()
GUEST_SERVERS = ["postgresql-17", "redis-server", "chromium-headless-shell"]
CURL = ["curl", "-fsSL", "--retry", "3"]
RECIPES = CHECKOUT / "scripts/artifacts"
NEWER_APT = RECIPES / "newer-apt.sh"
SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt"


def unpack_conda(name: str, digest: str, folder: Path) -> None:
    package, url = folder / "package", f"{CONDA_FORGE}/{name}.conda"
    output_of([*CURL, "-o", package, url])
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


def vault() -> Path:
    return from_conda_forge("Vault", VAULT) / "bin/vault"


def promtool() -> Path:
    package = "promtool" if packages.IS_DEBIAN_13 else "prometheus"
    return packages.unpacked(package) / "usr/bin/promtool"


def node() -> Path:
    return from_conda_forge("Node", NODE) / "bin/node"


def node_modules(project: str = "tests/sdk") -> Path:
    """The SDKs that the tests drive, and the tools that check JavaScript and OpenAPI."""
    manifests = [CHECKOUT / project / name for name in ("package.json", "package-lock.json")]

    def make(folder: Path) -> None:
        say("fetching packages from npm, once")
        for manifest in manifests:
            shutil.copy(manifest, folder)
        npm: list[str | Path] = [node(), node().with_name("npm"), "--prefix", folder]
        options = ["--ignore-scripts", "--no-audit", "--no-fund", f"--cache={folder}/downloads"]
        run_step(
            "fetching from npm",
            ["env", f"NODE_EXTRA_CA_CERTS={SYSTEM_ROOTS}", *npm, "ci", *options],
        )
        shutil.rmtree(folder / "downloads")

    return cache.cached("npm", cache.key_of(*manifests), make) / "node_modules"


def story_packages() -> Path:
    """What the story's project takes from npm, laid out as the registry has it."""
    lock = CHECKOUT / "tests/story/package-lock.json"

    def make(folder: Path) -> None:
        say("fetching the story's packages from npm, once")
        for each in json.loads(lock.read_text())["packages"].values():
            platform = each.get("os", []) + each.get("cpu", []) + each.get("libc", [])
            if "resolved" in each and set(platform) <= {"linux", "x64", "glibc"}:
                path = folder / urlsplit(each["resolved"]).path[1:]
                output_of([*CURL, "--create-dirs", "-o", path, each["resolved"]])

    return cache.cached("story", cache.key_of(lock), make)


def guest_servers() -> Path:
    """Programs that must run in a guest, with all that they depend on."""
    return from_debian_13(GUEST_SERVERS, "--with-dependencies")


def from_debian_13(wanted: list[str], *options: str) -> Path:
    """The files of those packages. The first names them all."""
    script = RECIPES / "unpack-newer"

    def make(folder: Path) -> None:
        say(f"fetching {wanted[0]}, once")
        packages.read_lists()
        run_step(f"fetching {wanted[0]}", [script, folder, *options, *wanted])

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
