"""Makes a wheel that loads on every x86-64 Linux with glibc 2.28, whichever libstdc++ the process has.

The extension holds its own libstdc++. Abseil comes from conda-forge as shared libraries, which auditwheel copies into
the wheel and which use the system's libstdc++. Two of their imports are newer than manylinux allows, and each has an
older equivalent, so the copies import those instead. auditwheel refuses the wheel if anything newer remains.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable
from toolchain import PREFIX

PLATFORM = "manylinux_2_28_x86_64"


class Import(NamedTuple):
    symbol: str
    version: str


_CONDITION_WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
OLDER_IMPORTS = {
    Import("_ZSt28__throw_bad_array_new_lengthv", "GLIBCXX_3.4.29"): Import(
        "__cxa_throw_bad_array_new_length", "CXXABI_1.3.8"
    ),
    # The two differ only in whether a thread can be cancelled while it waits.
    Import(_CONDITION_WAIT, "GLIBCXX_3.4.30"): Import(_CONDITION_WAIT, "GLIBCXX_3.4.11"),
}


def _with_older_imports(library: bytes) -> bytes:
    """No new name is longer than the one that it replaces, so nothing in the file moves."""
    elf = ELFFile(io.BytesIO(library))
    needs = elf.get_section_by_name(".gnu.version_r")
    if needs is None:
        return library
    symbols, versions = elf.get_section_by_name(".dynsym"), elf.get_section_by_name(".gnu.version")
    strings = elf.get_section_by_name(".dynstr")["sh_offset"]
    edited = bytearray(library)

    def rename(offset: int, old: str, new: str) -> None:
        edited[strings + offset : strings + offset + len(old)] = new.encode().ljust(len(old), b"\0")

    for number, symbol in enumerate(symbols.iter_symbols()):
        need = needs.get_version(versions.get_symbol(number)["ndx"])
        if need is None:
            continue
        version = need[1]
        older = OLDER_IMPORTS.get(Import(symbol.name, version.name))
        if older:
            rename(symbol["st_name"], symbol.name, older.symbol)
            rename(version["vna_name"], version.name, older.version)
            entry = library.index(elf.structs.Elf_Vernaux.build(version.entry), needs["sh_offset"])
            edited[entry : entry + 4] = ELFHashTable.elf_hash(older.version).to_bytes(4, "little")
        elif any(version.name == newer.version for newer in OLDER_IMPORTS):
            sys.exit(f"ferrule: Abseil imports {symbol.name}@{version.name}, for which no older equivalent is known")
    return bytes(edited)


def with_portable_abseil(extension: bytes, folder: Path) -> bytes:
    """Writes the edited libraries to `folder`, and returns an extension that looks for them there."""
    folder.mkdir()
    for library in (PREFIX / "lib").glob("libabsl_*.so.*"):
        (folder / library.name).write_bytes(_with_older_imports(library.read_bytes()))
    copy = folder / "extension.so"
    copy.write_bytes(extension)
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", f"{folder}:{PREFIX / 'lib'}", copy], check=True)
    return copy.read_bytes()


def repair(wheel: Path, destination: Path) -> str:
    """Adds the libraries that manylinux lacks, and returns the name of the new wheel."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--plat", PLATFORM, "--only-plat", "--wheel-dir", folder]
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", *options, wheel], check=True)
        (repaired,) = Path(folder).iterdir()
        shutil.copyfile(repaired, destination / repaired.name)
    return repaired.name
