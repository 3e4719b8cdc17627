"""Puts sql/ and plpython/ into the wheel where Git made no symbolic links, as on Windows."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LinkedFolders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        for name in ("sql", "plpython"):
            if Path(self.root, "controlplane/linkgate", name).is_file():
                if version == "editable":
                    raise SystemExit(
                        "An editable install needs symbolic links. Install without -e, or clone "
                        "again with `git clone -c core.symlinks=true`."
                    )
                build_data["force_include"][name] = f"linkgate/{name}"
