"""Writes a tiny perf.data file with exactly the values and names that a test asks for."""

import struct

PID = 7
CODE = 0x400000
MMAP, LOST, COMM, SAMPLE = 1, 2, 3, 9
HOSTNAME_FEATURE = 3
# IP, TID, TIME, ADDR, CPU, PERIOD
SAMPLE_TYPE = 0x1 | 0x2 | 0x4 | 0x8 | 0x80 | 0x100


def padded(text):
    return text.encode().ljust((len(text.encode()) // 8 + 1) * 8, b"\0")


def record(kind, misc, body):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def sample(time_ns, ip=CODE, addr=0, period=1, pid=PID):
    mode = 1 if ip >> 63 else 2
    return record(SAMPLE, mode, struct.pack("<QIIQQQQ", ip, pid, pid, time_ns, addr, 0, period))


def lost(count):
    return record(LOST, 0, struct.pack("<QQ", 0, count))


def process(pid, name, path):
    return record(COMM, 0, struct.pack("<II", pid, pid) + padded(name)) + record(
        MMAP, 2, struct.pack("<IIQQQ", pid, pid, CODE, 1 << 20, 0) + padded(path)
    )


def write(path, host, *records):
    """The one event is `cycles`."""
    attr = struct.pack("<IIQQQ", 0, 128, 0, 1, SAMPLE_TYPE).ljust(128 + 16, b"\0")
    data, start = b"".join(records), 104 + len(attr)
    name = struct.pack("<I", len(padded(host))) + padded(host)
    header = struct.pack(
        "<8s9Q", b"PERFILE2", 104, len(attr), 104, len(attr), start, len(data), 0, 0, 1 << HOSTNAME_FEATURE
    )
    features = struct.pack("<QQ", start + len(data) + 16, len(name)) + name
    path.write_bytes(header.ljust(104, b"\0") + attr + data + features)
    return path
