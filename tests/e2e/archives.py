"""Archives to upload."""

import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path


def tar_of(entries, mode="w"):
    """A name maps to its bytes, as a string to a link's target, or to None: a read-only folder."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode=mode) as tar:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o755
            if content is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o555
                tar.addfile(entry)
            elif isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                tar.addfile(entry)
            else:
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def programs(*names):
    """Entries for some of this machine's programs, with their libraries."""
    paths = [f"/usr/bin/{name}" for name in names]
    paths += re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", *paths], text=True))
    return {path[1:]: Path(path).read_bytes() for path in paths}


def oci_archive(*layers, architecture="amd64", **config):
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)}

    described = [blob("layer.v1.tar", tar_of(layer)) for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in described]}
    image = {"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}
    image["history"] = [{"created": "2020-01-01T00:00:00Z"} for _ in layers]
    manifest = {"schemaVersion": 2, "config": blob("config.v1+json", image), "layers": described}
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", manifest)]}
    folders = {"blobs": None, "blobs/sha256": None}
    return tar_of({**folders, **files, "index.json": json.dumps(index).encode()})
