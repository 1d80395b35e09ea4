"""A build of the microkernels shares no function, so no other code can reach its instructions by accident."""

import os
import subprocess
from pathlib import Path

nm = Path(os.environ["FERRULE_TOOLCHAIN"], "bin", "llvm-nm")
archives = sorted(Path("xla/kernels").glob("lib*_ukernel_?*.a"))
assert archives
for archive in archives:
    for line in subprocess.check_output([nm, "--demangle", "--extern-only", archive], text=True).splitlines():
        assert " T " not in line and " W " not in line, f"{archive} shares a function: {line}"
        assert not (" U " in line and "hwy::" in line), f"{archive} needs Highway's library: {line}"
