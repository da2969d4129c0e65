import json
import re

from dask.utils import parse_bytes

from tests.serve.test_deploy import DEPLOY, read_yaml, services


def test_a_pod_that_is_not_ready_does_not_block_its_own_update():
    [learner] = [part for part in read_yaml("kubernetes.yaml") if part["kind"] == "StatefulSet"]

    assert learner["spec"]["podManagementPolicy"] == "Parallel"


def test_a_dask_worker_s_memory_limit_is_its_container_s():
    worker = services("dask")["worker"]
    [told] = re.findall(r"--memory-limit (\S+)", " ".join(worker["command"]))

    assert parse_bytes(told) == int(worker["deploy"]["resources"]["limits"]["memory"])


def test_a_table_s_row_names_are_not_shown_as_percentages():
    """Grafana gives a panel's unit to any text that reads as a number, such as the class 7."""
    rows = json.loads((DEPLOY / "grafana/dashboards/unflip.json").read_text())["panels"]
    panels = [panel for row in rows for panel in row.get("panels", [row])]
    tables = [panel for panel in panels if panel["type"] == "table"]
    as_text = {
        "matcher": {"id": "byType", "options": "string"},
        "properties": [{"id": "unit", "value": "string"}],
    }

    assert tables
    assert [it["title"] for it in tables if as_text not in it["fieldConfig"]["overrides"]] == []
