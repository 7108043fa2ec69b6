"""An installed copy needs every file of the package, not only its Python."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "drivebench_pipeline"


def test_setup_ships_every_data_file():
    (listed,) = re.findall(r'"drivebench_pipeline": \[(.*?)\]', (ROOT / "setup.py").read_text(), re.DOTALL)
    shipped = {path for pattern in re.findall(r'"(.*?)"', listed) for path in PACKAGE.glob(pattern)}
    files = {path for path in PACKAGE.rglob("[!.]*") if path.is_file() and path.suffix not in {".py", ".pyc"}}
    assert PACKAGE / "prompts" / "judge.md" in shipped
    assert files == shipped
