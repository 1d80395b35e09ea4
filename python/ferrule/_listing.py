"""A program's instructions as plain data, for the tools that explain it."""

from typing import NamedTuple

from ferrule import _core


class Instruction(NamedTuple):
    name: str
    opcode: str
    shape: str
    elements: int  # 0 for a tuple.
    operands: list[int]  # Positions in its computation.
    callees: list[int]  # Positions in the listing.
    number: int  # Of a parameter.
    target: str  # Of a custom call.
    line: int  # In the program's text; 0 if there was none.
    op_name: str
    source_file: str
    source_line: int

    def place(self, text_name: str = "") -> str:
        """The line of the user's code that it came from, or else its line in the text of that name, or else ""."""
        if self.source_file:
            return f"{self.source_file}:{self.source_line}"
        return f"{text_name}:{self.line}" if text_name and self.line else ""


class Body(NamedTuple):
    name: str
    root: int
    instructions: list[Instruction]


def list_program(program: _core.Computation) -> list[Body]:
    """Callees come before their callers, and the entry is last."""
    return [Body(name, root, [Instruction(*row) for row in rows]) for name, root, rows in _core.describe(program)]


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
