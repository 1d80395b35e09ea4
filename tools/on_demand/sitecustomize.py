"""Installs the packages for development when one is first imported. Until then, tools/run has Python load this."""

import importlib.machinery
import re
import subprocess
import sys
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent
_NAMES = re.findall(r"(?m)^\w+", (_FOLDER.parents[1] / "third_party" / "requirements_dev.in").read_text())
# These come with the others. Listing every such package would set this off at one of JAX's optional imports.
_NAMES += ["jaxtyping", "orbax"]


class _Installer:
    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name not in _NAMES:
            return None
        subprocess.run([sys.executable, "-E", _FOLDER / "install"], check=True)
        importlib.invalidate_caches()
        return importlib.machinery.PathFinder.find_spec(name)


sys.meta_path.append(_Installer())
