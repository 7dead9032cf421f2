"""The console's files: its TypeScript, checked and bundled with the libraries that it uses."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import cache, tools
from harness.shell import CHECKOUT, run_main, run_step

PROJECT = CHECKOUT / "console"
# Under an installation's prefix, or a build tree.
PLACE = "share/mayfly/console"
BUNDLING = "--bundle --minify --format=esm --target=es2022 --log-level=warning".split()


def sources() -> list[Path]:
    found = [*PROJECT.glob("*.json"), *PROJECT.glob("src/**/*"), *PROJECT.glob("static/*")]
    return sorted(filter(Path.is_file, found))


def lay_out(folder: Path) -> Path:
    """A copy of the project with its libraries, since the checkout gets no node_modules."""
    shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns("node_modules"))
    (folder / "node_modules").symlink_to(tools.node_modules("console"))
    return folder


def licences(modules: Path) -> str:
    parts = []
    locked = json.loads((PROJECT / "package-lock.json").read_bytes())["packages"]
    for place, package in locked.items():
        if place and not package.get("dev"):
            texts = (modules.parent / place).glob("[Ll][Ii][Cc][Ee][Nn]*")
            name = place.rpartition("node_modules/")[2]
            parts += [f"{name} {package['version']}: {package['license']}"]
            parts += map(Path.read_text, texts)
    return "\n\n".join(parts)


def build() -> Path:
    def make(folder: Path) -> None:
        work = lay_out(folder / "work")
        esbuild = work / "node_modules/@esbuild/linux-x64/bin/esbuild"
        output = f"--outfile={folder}/console.js"
        run_step("building the console", [esbuild, work / "src/main.tsx", *BUNDLING, output])
        shutil.copytree(work / "static", folder, dirs_exist_ok=True)
        (folder / "licences.txt").write_text(licences(work / "node_modules"))
        shutil.rmtree(work)

    return cache.cached("console", cache.key_of(Path(__file__), *sources()), make)


def install(built: Path, prefix: Path) -> None:
    """A daemon that is just starting never finds half a file."""
    (prefix / PLACE).mkdir(parents=True, exist_ok=True)
    for path in built.iterdir():
        shutil.copyfile(path, prefix / PLACE / "draft").rename(prefix / PLACE / path.name)


def main() -> int:
    """Checks the types."""
    with tempfile.TemporaryDirectory() as folder:
        work = lay_out(Path(folder, "console"))
        return subprocess.call([tools.node(), work / "node_modules/.bin/tsc", "--project", work])


if __name__ == "__main__":
    run_main(main)
