"""Read the shapes and the vocabulary, from the package in a wheel or from the root of a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_RESOURCE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "_data" if (_PACKAGE_DIRECTORY / "_data").is_dir() else _PACKAGE_DIRECTORY.parents[1]
)


def read_resources(pattern: str) -> str:
    """Return the concatenated Turtle files that match the glob `pattern`, such as `shapes/*.ttl`."""
    return "\n".join(path.read_text("utf-8") for path in sorted(_RESOURCE_DIRECTORY.glob(pattern)))
