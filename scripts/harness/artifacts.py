"""What a daemon needs in order to run: the programs, the guest kernel and the images."""

import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import cache, console, packages, tools
from harness.shell import CHECKOUT, Command, output_of, run_step, say
from harness.tools import RECIPES

KERNEL_SOURCE = "linux-source-6.12"
BUILD_IMAGE = RECIPES / "build-image"
IMAGES = CHECKOUT / "configs/images"
BUILD_KEYS = "version", "packages", "conda"
IMAGE_FORMAT = 1
FIRST_RELEASE = "7067016"
GIT: Command = ["git", "-c", "safe.directory=*", "-C", CHECKOUT]


@dataclass(frozen=True)
class Artifacts:
    isolation: str
    build: Path
    kernel: Path | None
    runsc: Path | None
    images: Path
    daemon: str = "mayflyd"


def build_programs(preset: str = "release") -> Path:
    """Each checkout has a build tree of its own, in which only what changed is rebuilt."""
    packages.install(packages.BUILD + (packages.UNIT_TESTS if preset != "release" else []))
    tree = cache.ROOT / f"{preset}-{cache.key_of(str(CHECKOUT), packages.RELEASE)}"
    with cache.locked(tree), ThreadPoolExecutor() as threads:
        # Most of its time is spent fetching, so it holds up no first start.
        bundle = threads.submit(console.build) if preset == "release" else None
        if not (tree / "build.ninja").exists():
            say(f"compiling mayfly ({preset})")
            run_step("configuring", ["cmake", "-S", CHECKOUT, "-B", tree, "--preset", preset])
        run_step("compiling", ["cmake", "--build", tree])
        if bundle:
            console.install(bundle.result(), tree)
    return tree


def has_first_release() -> bool:
    return (
        subprocess.run([*GIT, "cat-file", "-e", FIRST_RELEASE], capture_output=True).returncode == 0
    )


def build_first_release() -> Path:
    """Its programs, for the tests of an upgrade."""

    def make(folder: Path) -> None:
        source = folder / "source"
        output_of([*GIT, "archive", "--prefix=source/", "-o", folder / "source.tar", FIRST_RELEASE])
        output_of(["tar", "-C", folder, "-xf", folder / "source.tar"])
        options: Command = ["-S", source, "-B", source / "build", "-GNinja", "-DMAYFLY_TOOLS=OFF"]
        run_step("configuring", ["cmake", *options, "-DCMAKE_BUILD_TYPE=Debug"])
        run_step("compiling the first release", ["cmake", "--build", source / "build"])
        for name in "bin", "libexec":
            (source / "build" / name).rename(folder / name)
        shutil.rmtree(source)

    return cache.cached("first-release", cache.key_of(FIRST_RELEASE, packages.RELEASE), make)


def build_kernel() -> Path:
    if given := os.environ.get("MAYFLY_KERNEL"):
        return Path(given)
    packages.install(packages.KERNEL)
    script, fragment = RECIPES / "build-kernel", CHECKOUT / "configs/kernel/guest.config"
    version = output_of(["dpkg-query", "--show", KERNEL_SOURCE])

    def make(folder: Path) -> None:
        say("building the guest kernel, once: about 12 minutes of CPU time")
        tarball = f"/usr/src/{KERNEL_SOURCE}.tar.xz"
        run_step("building the guest kernel", [script, folder, tarball, fragment])

    return cache.cached("kernel", cache.key_of(script, fragment, version), make) / "vmlinux"


def build_runsc() -> Path:
    return tools.built_from_source("runsc", packages.GVISOR)


def runsc_release() -> Path:
    """The folder that is named after it."""
    return build_runsc().resolve().parent


def image_recipes() -> dict[str, Any]:
    paths = sorted(IMAGES.glob("*.json"))
    return {path.stem: json.loads(path.read_bytes()) for path in paths}


def own_parts(name: str) -> list[tuple[str, Path]]:
    """What the checkout adds to that image, as build-image names it."""
    parts = [
        ("pylock", IMAGES / f"pylock.{name}.toml"),
        ("files", IMAGES / "files/all"),
        ("files", IMAGES / "files" / name),
    ]
    return [(kind, path) for kind, path in parts if path.exists()]


def conda_packages(recipe: dict[str, Any]) -> dict[str, dict[str, str]]:
    locked = json.loads((IMAGES / "conda.lock").read_bytes())
    return {program: locked[program] for program in recipe.get("conda", [])}


def root_key(name: str, recipe: dict[str, Any]) -> str:
    paths = (path for _, part in own_parts(name) for path in [part, *sorted(part.rglob("*"))])
    own: list[Path | str] = []
    for path in filter(Path.is_file, paths):
        own += path.name, path
    return cache.key_of(BUILD_IMAGE, str(recipe["packages"]), str(conda_packages(recipe)), *own)


def unbuilt_images() -> set[str]:
    keys = {name: root_key(name, recipe) for name, recipe in image_recipes().items()}
    return {name for name, key in keys.items() if not cache.has(f"root-{name}", key)}


def build_root(name: str, recipe: dict[str, Any]) -> Path:
    def make(folder: Path) -> None:
        fetched = [
            (program, tools.from_conda_forge(f"guest-{program}", wanted))
            for program, wanted in conda_packages(recipe).items()
        ]
        parts = [f"{kind}={path}" for kind, path in fetched + own_parts(name)]
        say(f"building the {name} image, once: one to ten minutes")
        # It holds set-uid programs, which are for guests alone.
        folder.chmod(0o700)
        run_step(
            f"building the {name} image",
            [BUILD_IMAGE, folder, ",".join(recipe["packages"]), *parts],
        )
        with open(folder / "root.erofs", "rb") as root:
            (folder / "sha256").write_text(hashlib.file_digest(root, "sha256").hexdigest())

    return cache.cached(f"root-{name}", root_key(name, recipe), make)


def build_images(names: Collection[str] = ()) -> Path:
    """A folder for `images_dir`, with those images, or one for each recipe in configs/images."""
    packages.install(packages.IMAGES)
    recipes = {name: each for name, each in image_recipes().items() if not names or name in names}
    with ThreadPoolExecutor() as threads:
        roots = dict(zip(recipes, threads.map(build_root, recipes, recipes.values())))

    def make(folder: Path) -> None:
        for name, recipe in recipes.items():
            image = folder / f"{name}@{recipe['version']}"
            digest = f"sha256:{(roots[name] / 'sha256').read_text()}"
            settings = {key: value for key, value in recipe.items() if key not in BUILD_KEYS}
            manifest = {"format": IMAGE_FORMAT, "digest": digest, **settings}
            image.mkdir()
            (image / "image.json").write_text(json.dumps(manifest, indent=4))
            for form in "root.erofs", "root":
                (image / form).symlink_to(roots[name] / form)

    digests = (root / "sha256" for root in roots.values())
    return cache.cached("images", cache.key_of(json.dumps(recipes), *digests), make)


def build_squashfs_images(names: Collection[str]) -> Path:
    """A folder for `images_dir`, with those images in the form that the first release reads."""
    images = build_images(names)

    def make(folder: Path) -> None:
        for image in images.iterdir():
            copy = shutil.copytree(image, folder / image.name, symlinks=True)
            (copy / "root.erofs").unlink()
            packing = "-comp lz4 -b 64K -quiet -no-progress".split()
            output_of(["mksquashfs", (copy / "root").resolve(), copy / "root.squashfs", *packing])

    return cache.cached("squashfs", cache.key_of(str(images)), make)


def build_for(isolation: str, images: Collection[str] = ()) -> Artifacts:
    """Only what that isolation needs: gVisor has no guest kernel."""
    programs = build_programs()
    kernel, runsc = (build_kernel(), None) if isolation == "kvm" else (None, build_runsc())
    return Artifacts(isolation, programs, kernel, runsc, build_images(images))


def build_system() -> Path:
    """A disk with systemd, and all that mayfly's packages and the guides need."""
    packages.install(packages.IMAGES)
    script, included = RECIPES / "build-system", ",".join(packages.SYSTEM)

    def make(folder: Path) -> None:
        say("building a system for the emulated host, once: about a minute")
        run_step("building the system", [script, folder, packages.RELEASE, included])

    return cache.cached("system", cache.key_of(script, packages.RELEASE, included), make) / "disk"
