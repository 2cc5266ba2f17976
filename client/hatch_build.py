"""Puts `framebus/` in the build. It lies above this folder in a checkout, and inside it in an sdist."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludeFramebus(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root) if Path(self.root, "PKG-INFO").exists() else Path(self.root).parent
        licence = "LICENSE" if self.target_name == "sdist" else "framebus/LICENSE"
        build_data["force_include"] |= {str(root / "framebus"): "framebus", str(root / "LICENSE"): licence}
