"""Following a page of the manual: its Python blocks are files, and its shell blocks are run."""

import re
import shlex
import subprocess
import sys

import needs
import pytest
from commands import posefab


def follow(page, folder):
    """Returns the commands that were run."""
    text, commands = (needs.ROOT / "docs" / page).read_text(), []
    for name, code in re.findall(r"```python\n# (\w+\.py)[^\n]*\n(.*?)```", text, re.S):
        (folder / name).write_text(code)
    for block in re.findall(r"```sh\n(.*?)```", text, re.S):
        commands += [shlex.split(line, comments=True) for line in block.splitlines()]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for program, *arguments in commands:
            if program == "posefab":
                posefab(*arguments)
            else:
                subprocess.run([{"python": sys.executable}[program], *arguments], check=True)
    return commands
