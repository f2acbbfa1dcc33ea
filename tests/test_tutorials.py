import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import predict, train
from tests.support import ROOT


@pytest.mark.parametrize("name", ["csv", "h5ad"])
def test_the_commands_print_what_the_page_shows(here, monkeypatch, name):
    page = (ROOT / "docs" / f"tutorial-{name}.md").read_text("utf-8")
    script, shown = (
        "".join(re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)) for kind in ("sh", "text")
    )
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    run = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    warned = [line for line in run.stderr.splitlines() if "Warning" in line]
    assert len(warned) == shown.count("Warning"), warned
    assert shown
    printed = "\n".join([run.stdout, *warned])
    assert [line for line in shown.splitlines() if line not in printed] == []


def test_the_method_is_short_and_runs_as_the_page_shows(own_folder, capsys):
    page = (ROOT / "docs" / "tutorial-method.md").read_text("utf-8")
    (method, script), (commands,), shown = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "sh", "text")
    )
    assert len(method.splitlines()) < 50
    Path("steady.py").write_text(method)
    sys.path.append(str(Path.cwd()))
    exec(script, {})
    assert capsys.readouterr().out == shown[0]
    printed = ""
    for _, _, module, *arguments in map(str.split, commands.splitlines()):
        printed += {"dcpfast.train": train, "dcpfast.predict": predict}[module](*arguments).output
    assert [line for line in shown[1].splitlines() if line not in printed] == []
    assert "Warning" not in printed
    assert "steady:Steady" in Path("mine", "report.html").read_text("utf-8")
