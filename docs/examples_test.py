"""Every example in the README and the docs is run, or is an excerpt of a file that a test builds and runs.

A page's `python`, `sh`, `console` and `hlo` blocks run in order, in one process and one new folder. A `print` that
is followed by a comment in brackets must print just that. The simulator stands in for a GPU.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PAGES = {page.name: page.read_text() for page in [Path("README.md"), *sorted(Path("docs").glob("*.md"))]}
TEXT = 'import ferrule; text = "HloModule m ENTRY e { x = f32[3] parameter(0)  ROOT y = f32[3] negate(x) }"'
# What a page's prose takes for granted.
GIVEN = {
    "contributing.md": TEXT,
    "distributed.md": 'os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"',
    "embedding.md": 'shutil.copytree("examples/c_model", ".", dirs_exist_ok=True)',
    "jax.md": 'os.environ["JAX_PLATFORMS"] = "ferrule,cpu"; import jax; f, x = jax.jit(jax.numpy.sin), 1.0',
    "saving.md": TEXT,
}
# These cannot run inside a test. tools/release tries pip, and the examples for tools/run are tests themselves.
RUNS_BAZEL = re.compile(r"(\w+=\S+ )*(tools/|pip install |cd examples/)")
NEEDS_MORE_THAN_THIS_MACHINE = re.compile(r"first-machine|check_gpu")
NAMES_THE_GPU = re.compile(r'(?<="cuda)(?=")|(?<==ferrule_cuda)\b')
SOURCES = {"c": "examples/c_model/*.c", "cpp": "examples/cpp_workspace/*.cc", "starlark": "examples/*/WORKSPACE"}


def blocks(page):
    return [block for block in re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE) if block[0]]


def steps(page):
    """Python statements."""
    for language, text in blocks(page):
        if NEEDS_MORE_THAN_THIS_MACHINE.search(text):
            continue
        text = NAMES_THE_GPU.sub("_sim", text)
        if language == "python":
            yield text
        elif language == "hlo":
            yield f"import ferrule; ferrule.compile({text!r})"
        elif language == "console":
            command, *lines = text.removeprefix("$ ").splitlines()
            pattern = "".join(
                "(.*\n)*?" if line == "..." else re.escape(" ".join(line.split())) + "\n" for line in lines
            )
            yield f"shown = subprocess.check_output({command!r}, shell=True, text=True)"
            yield "shown = ''.join(' '.join(line.split()) + '\\n' for line in shown.splitlines())"
            yield f"assert re.fullmatch({pattern!r}, shown), shown"
        elif language == "sh" and (commands := [line for line in text.splitlines() if not RUNS_BAZEL.match(line)]):
            yield f"subprocess.run(['sh', '-ec', {os.linesep.join(commands)!r}], check=True)"


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))])
def test_examples_run(page, tmp_path):
    shutil.copytree("examples", tmp_path / "examples")
    programs = tmp_path / "bin"
    programs.mkdir()
    shutil.copy("python/bin/ferrule", programs)
    (programs / "cc").symlink_to(shutil.which("cc") or shutil.which("x86_64-conda-linux-gnu-gcc"))
    paths = {"PATH": [str(programs), os.environ["PATH"]], "PYTHONPATH": sys.path}
    environment = os.environ | {name: os.pathsep.join(folders) for name, folders in paths.items()}
    # A sanitizer's library is for Python alone: shells crash with it.
    preload = environment.pop("LD_PRELOAD", "")
    (programs / "python").write_text(f'#!/bin/sh\nLD_PRELOAD={preload} exec "{sys.executable}" "$@"\n')
    (programs / "python").chmod(0o755)
    prelude = "import os, re, shutil, subprocess; del os.environ['LD_PRELOAD']"
    script = "\n".join([prelude, GIVEN.get(page, ""), *steps(page)])
    printed = subprocess.check_output([programs / "python", "-c", script], cwd=tmp_path, env=environment, text=True)
    for expected in re.findall(r"^ *print\(.*\)  # (\[.*\])$", script, re.MULTILINE):
        assert expected in printed.splitlines()


@pytest.mark.parametrize("page", PAGES)
def test_other_code_is_an_excerpt_of_an_example(page):
    for language, text in blocks(page):
        if language not in ("python", "sh", "console", "hlo", "text"):
            sources = ("".join(path.read_text().split()) for path in Path().glob(SOURCES[language]))
            assert any("".join(text.split()) in source for source in sources), text


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_that_commands_name_exist(page):
    for name in re.findall(r"\bexamples/[\w/.]*\w", PAGES[page]):
        assert Path(name).exists()
