"""What must not drift: the generated dictionary and Dagster's settings."""

from pathlib import Path

import yaml

from drivebench_pipeline.orchestration.instance import INSTANCE_TEMPLATE
from drivebench_pipeline.pipeline.tables import ALL_TABLES, dictionary

ROOT = Path(__file__).parents[1]


def test_the_data_dictionary_is_current():
    assert (ROOT / "docs" / "reference" / "data-dictionary.md").read_text(encoding="utf-8") == dictionary(
        ALL_TABLES
    ), "run `make dictionary`"


def test_the_checkout_and_projects_configure_dagster_alike():
    checkout = yaml.safe_load((ROOT / "dagster.yaml").read_text())
    del checkout["storage"]
    assert checkout == yaml.safe_load(INSTANCE_TEMPLATE.read_text())
