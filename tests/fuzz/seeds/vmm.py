"""Guests, as guest.c reads them; and what a VMM loads."""

from struct import pack

# Merged buffers, and both offloads.
TAKES_ALL = 1 << 15 | 1 << 7 | 1 << 1
IMAGE, DISK, VSOCK, RNG, NET, VOLUMES, BALLOON = range(7)
NEXT, WRITE = 1, 2
EVENT_INDEXES, MERGED_BUFFERS, GUEST_CHECKSUM = 1 << 29, 1 << 15, 1 << 1
LOW = 0xF00000
HEADER = 44
LARGE = 0xF000 | 10 << 7 | 64
RESPONSE, RESET, SHUTDOWN, DATA, CREDIT, CREDIT_REQUEST = range(2, 8)


def at(address):
    return (LOW + address).to_bytes(3, "little")


def start(device, features=0, size=16):
    return pack("<BBIH", 0, device, features, size)


def register(device, offset, value=None):
    return pack("<BHBI", 1, device * 4096 + offset, 3 if value is None else 11, value or 0)


def port(number, value=None, count=1):
    return pack("<BBHBB", 2, value is not None, number, count - 1, value or 0)


def poke(address, data):
    return b"\4" + at(address) + bytes([len(data)]) + data


def offer(device, queue, *parts, times=1):
    """Each part is an address, a size and flags."""
    chain = b"".join(
        at(address) + pack("<HB", size, flags | NEXT * (index + 1 < len(parts)))
        for index, (address, size, flags) in enumerate(parts)
    )
    return bytes([5, device, queue, times]) + chain + bytes([6, device])


def send(move, data, filler=0):
    return move + bytes([len(data)]) + data + pack("<H", filler)


def to_stream(data, filler=0):
    return send(b"\x09\0", data, filler)


def to_tap(data, filler=0):
    return send(b"\x0d", data, filler)


def packet(operation, size=0, times=1):
    header = b"\7" + at(0x1000) + pack("<BHHH", operation, size, LARGE, 0) + at(0x100)
    return header + offer(VSOCK, 1, (0x100, HEADER, 0), (0x10000, size, 0), times=times)


def block(device, kind, sector=8, size=8192, times=1):
    parts = (0, 16, 0), (0x1000, size, WRITE * (kind == 0)), (32, 1, WRITE)
    return poke(0, pack("<IIQ", kind, 0, sector)) + offer(device, 0, *parts, times=times)


READ, CLOSE, ATTACH_TAP, ATTACH_VOLUME, CAPTURE = b"\x0a\0", b"\x0b\0", b"\x0c", b"\x0f", b"\x10C"
CALL = b"\x08\0" + to_stream(b"CONNECT 5000\n")
LISTEN = offer(VSOCK, 0, (0x1000, 4096, WRITE), times=8) + packet(1)
RING = LISTEN + CALL
OPEN = RING + packet(RESPONSE)


def for_devices():
    for features in 0, EVENT_INDEXES:
        disk = start(DISK, features, 64)
        yield disk + block(DISK, 1) + block(DISK, 0, 0, 32768) + CAPTURE + block(DISK, 8)
        yield disk + pack("<BHBB", 14, 1, 0, 0) + block(DISK, 0, times=40)
        yield start(VOLUMES, features) + ATTACH_VOLUME + block(VOLUMES, 0) + block(VOLUMES, 1)
        for device in IMAGE, VOLUMES:
            parts = (0, 16, 0), (0x8000, 4096, WRITE), (0x10000, 16384, WRITE), (32, 1, WRITE)
            yield start(device, features) + ATTACH_VOLUME + offer(device, 0, *parts) + CAPTURE
        yield start(IMAGE, features) + block(IMAGE, 0, 1 << 63) + offer(IMAGE, 0, (0, 4, 0))
        yield start(RNG, features) + offer(RNG, 0, (0, 64, WRITE), (64, 64, WRITE))
        report = (0x40000, 0xF000 | 16 << 7 | 64, WRITE), (0x30000, LARGE, WRITE), (0, 4096, WRITE)
        yield start(BALLOON, features) + offer(BALLOON, 2, *report) + CAPTURE

        vsock = start(VSOCK, features, 64)
        yield vsock + OPEN + packet(DATA, 100) + READ + to_stream(b"", 20000) + CLOSE
        flood = packet(DATA, LARGE, times=6)
        yield vsock + OPEN + flood + READ + packet(CREDIT_REQUEST) + flood + packet(SHUTDOWN) + READ
        yield vsock + OPEN + flood * 3 + packet(CREDIT)
        yield vsock + OPEN + flood + CLOSE + packet(DATA, 1)
        yield vsock + RING + packet(RESET) + RING + CLOSE + b"\x08\0" + to_stream(b"HELLO\n")
        yield vsock + CALL + CLOSE + OPEN + start(VSOCK)
    for features in 0, MERGED_BUFFERS | EVENT_INDEXES, GUEST_CHECKSUM:
        buffers = offer(NET, 0, (0x1000, 2048, WRITE), times=2)
        roomy = offer(NET, 0, (0x1000, 30000, WRITE), times=4)
        large = to_tap(b"", 40000) + READ
        yield ATTACH_TAP + start(NET, features | TAKES_ALL) + roomy + large + roomy + large
        net = ATTACH_TAP + to_tap(b"", 80) + start(NET, features) + buffers
        yield net + to_tap(b"\1\1", 5000) + to_tap(b"", 5000) + buffers + offer(NET, 1, (0, 99, 0))
    yield b"".join(register(DISK, offset) for offset in range(0, 0x110, 4))
    yield b"".join(register(RNG, offset, 1) for offset in range(0, 0xB0, 4)) + register(9, 0)
    yield b"".join(port(0x3F8 + each, 0x82) + port(0x3F8 + each) for each in [*range(8)] * 2)
    yield port(0x3F8, 65, 256) + port(0x3F8, 10) + port(0x64) + port(0x64, 0xFE)
    yield b"\3\x08"
    yield b"\3\x11"


def for_restore():
    guests = block(DISK, 0) + OPEN + offer(RNG, 0, (0, 8, WRITE)) + port(0x3F8, 10) + CAPTURE
    for place in [*range(4, 1200, 24), *range(1200, 12000, 100)]:
        yield b"S" + pack("<HI", place, 1) + b"\n%G" + guests
    yield b"S" + pack("<H", 100)
    extents = (0, 2, 0), (256, 1, 0), (260, 8, 0), (300, 2, 1), (320, 8, 1), (400, 64, 2)
    trailer = pack("<II", 1, len(extents)) + b"".join(pack("<III", *each) for each in extents)
    yield b"L" + trailer + b"\n%G" + guests
    header = b"\x7fELF".ljust(16, b"\0") + pack(
        "<HHIQQQIHHH6x", 2, 62, 1, 1 << 24, 64, 0, 0, 64, 56, 2
    )
    segments = (pack("<IIQQQQQQ", kind, 7, 0, 0, 1 << 24, 100, 4096, 0) for kind in (4, 1))
    yield b"K" + header + b"".join(segments)
