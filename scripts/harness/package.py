"""scripts/package."""

import argparse
import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path

from harness import artifacts, console, packages
from harness.host import TEMPORARY
from harness.shell import CHECKOUT, Failure, output_of, run_main, run_step, say

DEFAULT_IMAGE = "python"
SOURCES = """
    CHANGELOG.md CMakeLists.txt configs debian docs guest-agent include scripts src
""".split()
DEBIAN = CHECKOUT / "debian"
GVISOR_FOLDER = "lib/mayfly/gvisor"


def build_main(work: Path, output: Path) -> None:
    """In a copy, since dpkg-buildpackage writes in the tree and beside it."""
    kernel, tree = artifacts.build_kernel(), work / "mayfly"
    tree.mkdir()
    output_of(["cp", "-r", *(CHECKOUT / name for name in SOURCES), tree])
    say("building the package mayfly")
    settings = [f"MAYFLY_KERNEL={kernel}", f"MAYFLY_RUNSC_RELEASE={artifacts.runsc_release().name}"]
    settings.append(f"MAYFLY_CONSOLE={console.build()}")
    build = ["DEB_BUILD_OPTIONS=terse", "dpkg-buildpackage", "--build=binary", "--no-sign"]
    run_step("building the package", ["env", "-C", tree, *settings, *build])
    for package in work.glob("*.deb"):
        shutil.copy(package, output)


def pack(tree: Path, templates: Path, values: dict[str, str], output: Path) -> None:
    """A package of the files in `tree`, which has its name."""
    changelog = DEBIAN / "changelog"
    values = values | {
        "@PACKAGE@": tree.name,
        "@VERSION@": output_of(["dpkg-parsechangelog", "-l", changelog, "-SVersion"]).strip(),
        "@KIB@": output_of(["du", "--summarize", "--apparent-size", "-k", tree]).split()[0],
    }
    for template in templates.iterdir():
        text = template.read_text()
        for mark, value in values.items():
            text = text.replace(mark, value)
        target = tree / "DEBIAN" / template.name.removeprefix(f"{templates.name}.")
        if template.name == "lintian-overrides":
            target = tree / "usr/share/lintian/overrides" / tree.name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
        target.chmod(0o755 if text.startswith("#!") else 0o644)

    docs = tree / "usr/share/doc" / tree.name
    docs.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(DEBIAN / "copyright", docs / "copyright")
    (docs / "changelog.gz").write_bytes(gzip.compress(changelog.read_bytes(), mtime=0))
    output_of(["bash", "-c", 'cd "$0" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums', tree])
    say(f"building the package {tree.name}")
    # Lightly, since an image has gigabytes.
    run_step("packing", ["dpkg-deb", "--root-owner-group", "-Zgzip", "-z1", "-b", tree, output])


def build_image(image: Path, work: Path, output: Path) -> None:
    tree = work / f"mayfly-image-{image.name.replace('@', '-')}"
    digest = json.loads((image / "image.json").read_bytes())["digest"].partition(":")[2][:16]
    installed = tree / "usr/share/mayfly/images" / image.name
    installed.mkdir(parents=True)
    for part in "image.json", "root.erofs":
        shutil.copyfile(image / part, installed / part)
    (installed / "root").symlink_to(f"/var/lib/mayfly-images/{image.name}/{digest}")
    pack(tree, DEBIAN / "image", {"@IMAGE@": image.name}, output)


def build_runsc(work: Path, output: Path) -> None:
    release = artifacts.runsc_release()
    tree = work / f"mayfly-runsc-{release.name}"
    shutil.copytree(release, tree / "usr" / GVISOR_FOLDER / release.name)
    shutil.copytree(release.with_name("licences"), tree / "usr/share/doc" / tree.name / "licences")
    pack(tree, DEBIAN / "runsc", {"@RELEASE@": release.name}, output)


def copy_runsc(folder: Path) -> None:
    """Earlier releases stay, for what they have saved."""
    release = artifacts.runsc_release()
    if not (folder / release.name).exists():
        shutil.copytree(release, folder / "draft", dirs_exist_ok=True)
        (folder / "draft").rename(folder / release.name)
    output_of(["ln", "--symbolic", "--force", f"{release.name}/runsc", folder / "runsc"])


def copy_guest(images: Path, folder: Path) -> None:
    """An image's version never changes, so one that is there is kept."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(artifacts.build_kernel(), folder / "vmlinux")
    for image in images.iterdir():
        target = folder / "images" / image.name
        if target.exists():
            continue
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            # Only root may enter it, since the unpacked form has set-uid programs.
            copy = Path(draft, image.name)
            copy.mkdir(0o700)
            for part in image.iterdir():
                output_of(["cp", "--archive", part.resolve(), copy / part.name])
            copy.rename(target)


def main() -> int:
    known = sorted(path.stem for path in (CHECKOUT / "configs/images").glob("*.json"))
    parser = argparse.ArgumentParser(
        prog="scripts/package",
        description="Installs what is missing, and builds the Debian packages.",
    )
    parser.add_argument("--output", type=Path, default=CHECKOUT / "dist", help="dist by default")
    parser.add_argument(
        "--image",
        action="append",
        choices=known,
        default=[DEFAULT_IMAGE],
        help=f"a built-in image to have besides {DEFAULT_IMAGE}; may be repeated",
    )
    parser.add_argument(
        "--guest",
        type=Path,
        metavar="PREFIX",
        help="no packages: add the guest kernel, gVisor, images and console to an installed build",
    )
    arguments = parser.parse_args()
    images = artifacts.build_images(arguments.image)
    if arguments.guest:
        if not (arguments.guest / "bin/mayflyd").exists():
            raise Failure(f"{arguments.guest} has no bin/mayflyd; run `cmake --install` first")
        copy_guest(images, arguments.guest / "share/mayfly")
        copy_runsc(arguments.guest / GVISOR_FOLDER)
        console.install(console.build(), arguments.guest)
        return 0

    packages.install(packages.BUILD + packages.PACKAGING)
    output = arguments.output.resolve()
    made = [] if output.exists() else [output]
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TEMPORARY) as work:
        build_main(Path(work), output)
        build_runsc(Path(work), output)
        for image in images.iterdir():
            build_image(image, Path(work), output)
    if caller := os.environ.get("MAYFLY_CALLER"):
        for path in [*made, *output.glob("mayfly*.deb")]:
            os.chown(path, int(caller), -1)
    say(f"the packages are in {output}")
    return 0


if __name__ == "__main__":
    run_main(main)
