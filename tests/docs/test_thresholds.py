"""The table of thresholds in docs/behaviour.md says what the code's constants do."""

import re
from importlib import import_module

import pytest

from tests.docs.pages import ROOT

UNITS = {"": 1, "s": 1, "ms": 0.001, "MiB": 2**20}
TABLE = (ROOT / "docs/behaviour.md").read_text(encoding="utf-8").partition("|---|---|--:|---|\n")[2]
ROWS = TABLE.partition("\n\n")[0].splitlines()


@pytest.mark.parametrize("row", ROWS or ["no table"], ids=lambda row: row.rpartition("| `")[2].strip("` |"))
def test_a_threshold_has_its_constants_value(row):
    number, unit, stem, name = re.search(r"\| ([\d.]+) ?(\w*) \| `(\w+)\.(\w+)` \|$", row).groups()
    paths = (path.relative_to(ROOT / "client") for path in ROOT.glob(f"client/grpc_steady/**/{stem}.py"))
    modules = [import_module(".".join(path.with_suffix("").parts)) for path in paths]
    values = [getattr(module, name) for module in modules if hasattr(module, name)]
    assert values == [pytest.approx(float(number) * UNITS[unit])]
