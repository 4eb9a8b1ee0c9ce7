"""The envelope of checkpoints and baselines: a version, a checksum, a JSON tree, and the arrays that it refers to.

Nothing in it is executable. An array stands in the tree as {"$array": [dtype, shape, offset]}.
"""

import json
import struct
from typing import Any

import crc32c
import numpy as np

from phasorwatch.stream.errors import CorruptDataError

_PREFIX = struct.Struct("<4sHxxIQ")  # magic, version, CRC-32C of all that follows, bytes of JSON


def pack(magic: bytes, version: int, tree: Any) -> bytes:
    buffers: list[bytes] = []
    size = 0

    def plain(value: Any) -> Any:
        nonlocal size
        if not isinstance(value, np.ndarray):
            return value.item()
        buffers.append(value.tobytes())
        size += value.nbytes
        return {"$array": [value.dtype.str, value.shape, size - value.nbytes]}

    text = json.dumps(tree, default=plain, separators=(",", ":")).encode()
    body = b"".join([text, *buffers])
    return _PREFIX.pack(magic, version, crc32c.crc32c(body), len(text)) + body


def unpack(magic: bytes, versions: range, what: str, packed: bytes) -> tuple[int, Any]:
    """The version and the tree. `what` names the thing in messages."""
    if len(packed) < _PREFIX.size or not packed.startswith(magic):
        raise CorruptDataError(f"it is not a phasorwatch {what}")
    _, version, checksum, text_bytes = _PREFIX.unpack_from(packed)
    if version not in versions:
        raise CorruptDataError(f"{what} format {version} is unknown; this release reads up to format {versions[-1]}")
    body = memoryview(packed)[_PREFIX.size :]
    if crc32c.crc32c(body) != checksum:
        raise CorruptDataError(f"the {what} is damaged: its checksum is wrong")

    def arrays(node: dict[str, Any]) -> Any:
        if "$array" not in node:
            return node
        dtype, shape, offset = node["$array"]
        return np.frombuffer(body[text_bytes:], dtype, int(np.prod(shape)), offset).reshape(shape).copy()

    return version, json.loads(bytes(body[:text_bytes]), object_hook=arrays)
