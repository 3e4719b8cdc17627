"""Imports the gate's modules from text held in the database, so nothing lies on the disk."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Bundle:
    def __init__(self, package: str, sources: dict[str, str]) -> None:
        self._package = package
        self._sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        root, *parts = name.split(".")
        if root != self._package:
            return None
        as_package = "/".join([*parts, "__init__.py"])
        file = as_package if as_package in self._sources else "/".join(parts) + ".py"
        if file not in self._sources:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, origin=file, is_package=file == as_package)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = str(module.__spec__ and module.__spec__.origin)
        exec(compile(self._sources[file], f"<linkgate/{file}>", "exec"), module.__dict__)


def load(code_hash: str, sources: dict[str, str], plpy: Any) -> Any:
    package = f"linkgate_{code_hash}"
    sys.meta_path.append(_Bundle(package, sources))
    return importlib.import_module(f"{package}.entry").Entry(plpy, code_hash, sources)
