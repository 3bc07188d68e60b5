"""Each notebook runs as it is, and each exercise accepts its solution: `make notebooks`."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

SOLUTION = re.compile(r"<details><summary>Solution</summary>\s+```python\n(.*?)```", re.S)


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs).strip()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*.ipynb")), ids=lambda p: p.stem
)
def test_notebook(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Clear outputs before a commit."

    cells, blank, solved = [], [], []
    for cell in notebook.cells:
        if found := SOLUTION.match(cell.source):
            check = cells[-1].source[cells[-1].source.rindex("check_answer(") :]
            cell = nbformat.v4.new_code_cell(found[1] + check)
            blank.append(cells[-1])
            solved.append(cell)
        cells.append(cell)
    notebook.cells = cells
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / path.name)

    assert solved
    assert [printed(cell) for cell in blank] == ["No answer yet."] * len(blank)
    assert [printed(cell) for cell in solved] == ["Right."] * len(solved)
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    assert any("image/png" in data for data in shown)
    assert any("new Animation" in data.get("text/html", "") for data in shown)
