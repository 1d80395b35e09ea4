"""Usage: xla_headers.py PINS FOLDER  Takes the headers of the PJRT and FFI C APIs out of the wheel that holds them.

The wheel has 300 MB, so only its table of contents and those files are fetched.
"""

import hashlib
import io
import json
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path
from typing import Any

ROOT = "tensorflow/include/"
FOLDERS = (ROOT + "xla/pjrt/c/", ROOT + "xla/ffi/api/")
BYTES_PER_REQUEST = 1 << 20


class RemoteFile(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self.url, self.position = url, 0
        with urllib.request.urlopen(urllib.request.Request(url, headers={"Range": "bytes=0-0"})) as reply:
            # A mirror that serves no ranges sends it all.
            self.whole = None if reply.status == 206 else reply.read()
            self.size = len(self.whole) if self.whole else int(reply.headers["Content-Range"].split("/")[1])

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        start, self.position = self.position, min(self.position + len(buffer), self.size)
        if self.whole or start == self.position:
            data = (self.whole or b"")[start : self.position]
        else:
            request = urllib.request.Request(self.url, headers={"Range": f"bytes={start}-{self.position - 1}"})
            with urllib.request.urlopen(request) as reply:
                data = reply.read()
        buffer[: len(data)] = data
        return len(data)


def main(pins: str, folder: str) -> None:
    requirement, expected = Path(pins).read_text().splitlines()[-1].split()
    options = ["--dry-run", "--quiet", "--no-deps", "--use-feature=fast-deps", "--report=-", requirement]
    report = json.loads(subprocess.check_output([sys.executable, "-E", "-m", "pip", "install", *options]))
    remote = io.BufferedReader(RemoteFile(report["install"][0]["download_info"]["url"]), BYTES_PER_REQUEST)
    with zipfile.ZipFile(remote) as wheel:
        headers = {n: wheel.read(n) for n in wheel.namelist() if n.startswith(FOLDERS) and n.endswith(".h")}
    found = hashlib.sha256(repr(sorted(headers.items())).encode()).hexdigest()
    if found != expected:
        sys.exit(f"ferrule: the headers in {requirement} have the hash {found}, and not that in {pins}")
    for name, text in headers.items():
        path = Path(folder, name.removeprefix(ROOT))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
