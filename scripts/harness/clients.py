"""Our own clients, built and installed outside the checkout; and other people's, from PyPI."""

import filecmp
import json
import shutil
from pathlib import Path

from harness import cache, tools
from harness.shell import CHECKOUT, Command, Failure, output_of, run_step, say

LOCKS = CHECKOUT / "tests/python/locks"
BYTECODE = cache.ROOT / "bytecode"
GUEST_PROGRAMS = CHECKOUT / "configs/images/conda.lock"
TRUST = ["env", f"SSL_CERT_FILE={tools.SYSTEM_ROOTS}", f"NODE_EXTRA_CA_CERTS={tools.SYSTEM_ROOTS}"]


def uv(*arguments: str | Path) -> None:
    folder = tools.from_conda_forge("guest-uv", json.loads(GUEST_PROGRAMS.read_bytes())["uv"])
    options = ["--no-config", "--no-python-downloads", f"--cache-dir={cache.ROOT / 'uv'}"]
    run_step("running uv", [*TRUST, folder / "bin/uv", *options, *arguments])


def npm(folder: Path, *arguments: str | Path) -> None:
    programs = tools.node().parent
    command: Command = [*TRUST, f"PATH={programs}:/usr/bin", "env", "-C", folder, programs / "npm"]
    options = ["--no-audit", "--no-fund", f"--cache={cache.ROOT / 'npm-downloads'}"]
    run_step("running npm", [*command, *arguments, *options])


def python_with(name: str) -> Path:
    """A Python that has the packages of that lock file."""
    lock, base = LOCKS / f"{name}.txt", tools.from_conda_forge("Python", tools.PYTHON)

    def make(folder: Path) -> None:
        say(f"fetching {lock.name}'s packages from PyPI, once")
        uv("venv", "--relocatable", "--python", base / "bin/python3", folder)
        uv("pip", "sync", "--python", folder / "bin/python", lock)

    return cache.cached(f"pypi-{name}", cache.key_of(lock, str(base)), make) / "bin/python"


def sources(language: str) -> list[Path]:
    found = (CHECKOUT / "clients" / language).rglob("*")
    made = {"node_modules", "dist", "__pycache__"}
    own = (path for path in found if not made & set(path.relative_to(CHECKOUT).parts))
    manifests = CHECKOUT.glob("package*.json") if language == "typescript" else []
    return sorted(filter(Path.is_file, [*own, *manifests]))


def make_repository(language: str, folder: Path) -> None:
    """As the client is now, whether or not that is committed."""
    for path in sources(language):
        (folder / path.relative_to(CHECKOUT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.relative_to(CHECKOUT))
    git: Command = ["git", "-C", folder, "-c", "user.name=tests", "-c", "user.email="]
    for arguments in ["init"], ["add", "."], ["commit", "--message=Add the client"]:
        output_of([*git, *arguments])


def require_same(packaged: Path, cloned: Path) -> None:
    names = [str(path.relative_to(packaged)) for path in packaged.rglob("*") if path.is_file()]
    if not names or filecmp.cmpfiles(packaged, cloned, names, shallow=False)[0] != names:
        raise Failure(f"{cloned} is not what the built package installs")


def python_client() -> Path:
    """A folder for PYTHONPATH. It is installed both from its built package and from a git URL."""
    python = python_with("newest")

    def make(folder: Path) -> None:
        make_repository("python", folder / "git")
        uv("build", "--python", python, "--out-dir", folder, folder / "git/clients/python")
        url = f"git+file://{folder}/git#subdirectory=clients/python"
        install = ["pip", "install", f"--python={python}", "--no-deps", "--target"]
        uv(*install, folder / "site", *folder.glob("*.whl"))
        uv(*install, folder / "cloned", url)
        require_same(folder / "site/mayfly", folder / "cloned/mayfly")

    return cache.cached("python-client", cache.key_of(*sources("python")), make) / "site"


def typescript_client() -> Path:
    """A node_modules, likewise. Building it is also its type check."""

    def make(folder: Path) -> None:
        make_repository("typescript", source := folder / "git")
        npm(source, "ci")
        npm(source, "pack")
        url = f"git+file://{folder}/git"
        for name, given in ("site", str(next(source.glob("*.tgz")))), ("cloned", url):
            (folder / name).mkdir()
            (folder / name / "package.json").write_text("{}")
            npm(folder / name, "install", given)
        require_same(*(folder / name / "node_modules/mayfly-client" for name in ("site", "cloned")))

    key = cache.key_of(*sources("typescript"))
    return cache.cached("typescript-client", key, make) / "site/node_modules"
