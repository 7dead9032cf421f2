"""Snapshots, images and the launcher's requests."""

import gzip
import io
import json
import lzma
import tarfile
from struct import pack

SPAN = 256 * 1024


def piece(part, size, offset, pages=0, zeros=0):
    return pack("<IIQQQB31x", part, size, offset, pages, zeros, size // 4096 - 1 & 255)


def for_store():
    streams = piece(0, 4096, 0) + piece(0, 8192, 4096) + piece(1, 4096, 0)
    pages = piece(2, 8192, 0, 5, 2) + piece(3, 0, 0, 0, 6) + piece(3, 4096, SPAN, 1, 8)
    yield b'M{"kind":"full"}\0' + streams + pages
    yield b"M{}\0" + piece(0, 4096, 1 << 40)
    yield b"M{}\0" + piece(2, 4096, 8 * SPAN, 1) + piece(3, 4096, 0, 1) + piece(2, 4096, 0, 1)
    extents = (0, 2, 0), (2, 1, 0), (256, 3, 0), (300, 70, 1), (767, 1, 0), (0, 0, 0)
    yield b"C" + b"".join(pack("<III", *each) for each in extents)
    yield b"OMAYFLYSN" + pack("<II", 1, 90) + b"1325cb33c1fe7656" + bytes(58)
    yield (
        b"L<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>own/a&amp;b</Key>"
        b"<Size>12</Size></Contents><NextContinuationToken>x&#34;</NextContinuationToken>"
        b"</ListBucketResult>"
    )


def tar(*entries):
    """Each is a name, a type, and the data or a link's target."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, kind, text in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = kind, 0o755
            if kind == tarfile.REGTYPE:
                entry.size = len(text)
            else:
                entry.linkname = text
            archive.addfile(entry, io.BytesIO(text.encode()))
    return output.getvalue().rstrip(b"\0") + bytes(1536)


def for_image():
    file, link = tarfile.REGTYPE, tarfile.SYMTYPE
    keys = f"-----BEGIN RSA PRIVATE KEY-----\n{'A' * 64}\nAKIA{'Q7' * 8} ghp_{'a1B' * 12}\n"
    archives = [
        tar(
            ("etc/passwd", file, "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:\n"),
            ("etc/group", file, "root:x:0:\nstaff:x:50:user,other\n"),
            ("etc/ld.so.preload", file, "/.mayfly/shim.so\n"),
        ),
        tar(("root/.aws/credentials", file, keys), ("root/.netrc", file, "https://a:b@c.test")),
        tar(("out", link, "/dev/shm"), ("out/file", file, "x")),
        tar(("a", file, ""), ("b", tarfile.LNKTYPE, "a"), ("c", tarfile.FIFOTYPE, "")),
        tar(("etc", link, "../.."), ("d/", tarfile.DIRTYPE, ""), ("../../e", file, "x")),
    ]
    env = {"AWS_SECRET_ACCESS_KEY": keys, "PATH": "/bin"}
    for user, cwd in ("root", "/a/b"), ("user:staff", "/"), ("7:7", ""):
        settings = {"format": 1, "digest": "", "user": user, "cwd": cwd, "env": env}
        for archive in archives:
            yield b"I" + json.dumps(settings).encode() + b"\n" + archive
    config = {"User": "user", "WorkingDir": "app", "Env": ["A=b=c", "=", "D", 1]}
    for system in "linux", "windows":
        image = {"os": system, "architecture": "amd64", "config": config}
        yield b"I" + json.dumps(image).encode() + b"\n" + archives[0]
    for kind in b"T\n", b"V\n":
        yield kind + lzma.compress(archives[3], preset=0)
        yield kind + gzip.compress(archives[3], mtime=0)
        yield kind + b"hsqs" + pack("<IIIIHHHHHHQQ", 1, 0, 4096, 0, 5, 12, 0, 1, 4, 0, 0, 48)


def for_launcher():
    holes = [(bytes(10) + b"\xff\xff\x0a\0\0\1", 53, 17), (b"\xfd" + bytes(15), 443, 6)]
    tail = bytes(128) + b"".join(pack("<16sHH", *each) for each in holes)
    for operation in range(13):
        for files in 0, 1:
            yield b"R" + pack("<BIIII", files, operation, 3, 2, 512) + tail
    yield b"M\2short"
