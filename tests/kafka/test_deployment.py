import re

from dask.utils import parse_bytes

from tests.serve.test_deploy import read_yaml, services


def test_a_pod_that_is_not_ready_does_not_block_its_own_update():
    [learner] = [part for part in read_yaml("kubernetes.yaml") if part["kind"] == "StatefulSet"]

    assert learner["spec"]["podManagementPolicy"] == "Parallel"


def test_a_dask_worker_s_memory_limit_is_its_container_s():
    worker = services("dask")["worker"]
    [told] = re.findall(r"--memory-limit (\S+)", " ".join(worker["command"]))

    assert parse_bytes(told) == int(worker["deploy"]["resources"]["limits"]["memory"])
