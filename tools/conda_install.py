"""Usage: conda_install.py PREFIX DOWNLOAD_CACHE PLATFORM SPEC...  Run by toolchain.py, with py-rattler importable."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: str, downloads: str, platform: str, *specs: str) -> None:
    subdirs = [platform, "noarch"]
    records = await rattler.solve(
        ["conda-forge"], specs, platforms=subdirs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=Path(downloads), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)  # An ordinary exit can crash, while rattler's threads are still running.
