import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.serve.clients import check_call, program

DEPLOY = Path(__file__).parents[2] / "deploy"
STACKS = {"plain": ["compose.yaml"], "dask": ["compose.yaml", "compose.dask.yaml"]}


def read_yaml(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def compose_command():
    if shutil.which("docker-compose"):
        return ["docker-compose"]
    plugin = ["docker", "compose"]
    if shutil.which("docker") and not subprocess.run([*plugin, "version"], check=False).returncode:
        return plugin
    return pytest.skip("neither docker-compose nor `docker compose` is installed")


def services(stack):
    """The services as Compose itself resolves them, which also validates the files."""
    files = [f"--file={DEPLOY / name}" for name in STACKS[stack]]
    return json.loads(check_call(*compose_command(), *files, "config", "--format=json"))["services"]


def test_promtool_accepts_the_configuration_and_its_rules():
    check_call(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")


def test_every_alert_passes_a_rule_test():
    check_call(program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts_test.yml")
    [rules], [tests] = read_yaml("prometheus/alerts.yml"), read_yaml("prometheus/alerts_test.yml")
    alerts = {rule.get("alert") for group in rules["groups"] for rule in group["rules"]} - {None}
    cases = [case for test in tests["tests"] for case in test.get("alert_rule_test", [])]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == alerts


@pytest.mark.parametrize("stack", STACKS)
def test_the_compose_stack_is_valid_and_publishes_only_on_loopback(stack):
    resolved = services(stack).values()
    ports = [port for service in resolved for port in service.get("ports", [])]
    mounts = [mount for service in resolved for mount in service.get("volumes", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert all(Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")


def test_the_manifest_is_valid():
    pytest.importorskip("kubernetes_validate")
    validator = Path(sys.executable).with_name("kubernetes-validate")
    assert check_call(validator, "--strict", DEPLOY / "kubernetes.yaml").count("passed") == 2


def test_the_image_is_built_from_files_that_reach_the_build():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    copies = [line.split() for line in lines if line.startswith("COPY") and "--from" not in line]
    copied = {source for words in copies for source in words[1:-1]}
    patterns = (DEPLOY.parent / ".dockerignore").read_text().splitlines()
    assert copied == {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    assert [name for name in copied if not (DEPLOY.parent / name).exists()] == []
