"""The `ferrule` command. Its arguments are a public interface, and the modules in this package are not.

The command NAME is a row of `_COMMANDS` and the module `_NAME`, which has:

- a docstring for `--help`, with the usage and examples;
- `FLAGS`, an `absl.flags.FlagValues` of its own;
- `main(arguments)`, which takes what is not a flag, and fails by raising `ferrule.Error` or `UsageError`.
"""

import importlib
import itertools
import os
import signal
import sys
from typing import NoReturn

from absl import flags

import ferrule
from ferrule.cli._terminal import UsageError, describe_flags, say

__all__ = ["main"]

_COMMANDS = {
    "run": "Run a program on given or random inputs, and check it against the interpreter.",
    "opt": "Run passes, or print a stage of compilation.",
    "profile": "Show where a program's compile time, run time and memory go.",
    "compare": "Run a JAX script, and compare its functions' times and results with XLA's.",
    "export": "Compile ahead of time, to a static library and a C header.",
}
_HELP_FLAGS = {"--help", "-help", "-h"}
_FAILURE = 1
_BAD_USAGE = 2


def _overview() -> str:
    rows = "".join(f"  {name:10}{summary}\n" for name, summary in _COMMANDS.items())
    return (
        "Compiles, runs and explains HLO and StableHLO programs.\n\n"
        f"Usage: ferrule COMMAND [ARGUMENTS...]\n       ferrule --version\n\nCommands:\n{rows}\n"
        "`ferrule COMMAND --help` gives a command's flags and examples."
    )


def _dispatch(name: str, words: list[str]) -> None:
    command = importlib.import_module(f"ferrule.cli._{name}")
    # A command that passes arguments on has its own flags only before those.
    own = itertools.takewhile(lambda word: word != "--" and (command.FLAGS.is_gnu_getopt() or word[:1] == "-"), words)
    if _HELP_FLAGS.intersection(own):
        print(f"{command.__doc__}\nFlags:\n{describe_flags(command.FLAGS)}")
        return
    try:
        _, *arguments = command.FLAGS([name, *words])
    except flags.Error as error:
        raise UsageError(str(error)) from None
    command.main(arguments)


def _exit_status(words: list[str]) -> int:
    name = words[0] if words else ""
    title = f"ferrule {name}" if name in _COMMANDS else "ferrule"
    try:
        if name in _COMMANDS:
            _dispatch(name, words[1:])
        elif name in _HELP_FLAGS:
            print(_overview())
        elif name == "--version":
            print(f"ferrule {ferrule.__version__}")
        else:
            problem = f"there is no command {name!r}" if words else "a command is needed"
            raise UsageError(f"{problem}; the commands are {', '.join(_COMMANDS)}")
        sys.stdout.flush()
    except UsageError as error:
        say(f"{title}: {error}\nTry `{title} --help`.")
        return _BAD_USAGE
    except (ferrule.Error, MemoryError) as error:
        say(f"{title}: {str(error) or 'out of memory'}")
        return _FAILURE
    except KeyboardInterrupt:
        say(f"{title}: interrupted")
        return 128 + signal.SIGINT
    except OSError as error:
        # Python would try to write the rest of the output again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        say(f"{title}: {error}")
        return _FAILURE
    return 0


def main() -> NoReturn:
    """Runs the command in `sys.argv`, and exits."""
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:  # The process was started with it closed.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    sys.exit(_exit_status(sys.argv[1:]))
