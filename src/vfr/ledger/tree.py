"""The Merkle tree of RFC 6962, section 2.1."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256


def compute_root_hash(leaves: Iterable[bytes]) -> bytes:
    """Return the root hash of the tree with `leaves`."""
    *_, top_level = _iter_levels(leaves)
    return top_level[0] if top_level else sha256().digest()


def compute_inclusion_paths(leaves: Iterable[bytes], indexes: Sequence[int]) -> list[list[bytes]]:
    """Return the inclusion path of each leaf in `indexes` (0-based): from its sibling up to a root child."""
    paths: list[list[bytes]] = [[] for _ in indexes]
    for height, level in enumerate(_iter_levels(leaves)):
        for path, index in zip(paths, indexes, strict=True):
            sibling = (index >> height) ^ 1
            path += level[sibling : sibling + 1]
    return paths


def compute_root_from_path(leaf: bytes, index: int, size: int, path: Sequence[bytes]) -> bytes | None:
    """Return the root hash for `leaf` at `index`, or None if `path` has the wrong length for `size`."""
    node, siblings, last_index = _hash_leaf(leaf), list(reversed(path)), size - 1
    if index > last_index:
        return None
    while last_index:
        if index ^ 1 <= last_index:
            if not siblings:
                return None
            node = _hash_node(siblings.pop(), node) if index % 2 else _hash_node(node, siblings.pop())
        index, last_index = index // 2, last_index // 2
    return None if siblings else node


def _iter_levels(leaves: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield each level from the leaves up. Promoting an odd node equals the RFC's power-of-two split."""
    level = list(map(_hash_leaf, leaves))
    yield level
    while len(level) > 1:
        level = list(map(_hash_node, level[::2], level[1::2], strict=False)) + level[-1:] * (len(level) % 2)
        yield level


def _hash_leaf(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def _hash_node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()
