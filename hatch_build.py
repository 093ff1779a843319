"""Declare the dependencies, without the Rust engine on platforms for which it has no wheel.

No environment marker distinguishes musl from glibc, so an install on Alpine would have to compile it.
"""

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags


class Dependencies(MetadataHookInterface):
    def update(self, metadata):
        has_wheels = any(tag.startswith(("manylinux", "macosx", "win_amd64")) for tag in platform_tags())
        dependencies = self.config["dependencies"]
        metadata["dependencies"] = [
            requirement for requirement in dependencies if has_wheels or not requirement.startswith("shacl=")
        ]
