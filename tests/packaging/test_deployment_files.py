import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from ruamel.yaml import YAML

from irslab.launch.loopback import PRIVATE

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text().replace("\\\n", " ")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = dict(re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text().lower(), re.M))


def instructions(name):
    return [line.split() for line in re.findall(f"^{name} (.*)", DOCKERFILE, re.MULTILINE)]


IMAGE_VARIABLES = dict(pair.split("=") for line in instructions("ENV") for pair in line)


def test_each_dependency_has_a_tested_version_in_its_range():
    for text in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]:
        requirement = Requirement(text)
        assert PINS[requirement.name.lower()] in requirement.specifier
    assert [version for version in PINS.values() if "+" in version] == []


def test_the_image_is_not_root_and_keeps_ray_private():
    assert instructions("USER")[-1] == ["1000:1000"]
    for name in ("RAY_AUTH_MODE", "RAY_USAGE_STATS_ENABLED", "RAY_USAGE_STATS_REPORT_URL"):
        assert IMAGE_VARIABLES[name] == PRIVATE[name]
    assert f"{IMAGE_VARIABLES['HOME']}/ray_bootstrap_config.yaml" in DOCKERFILE
    assert "RAY_AUTH_TOKEN" not in DOCKERFILE


def test_the_build_context_is_what_the_image_copies():
    copied = {source for line in instructions("COPY") for source in line[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)


def test_compose_shares_results_asks_for_a_token_and_publishes_to_loopback():
    services = YAML(typ="safe").load(ROOT / "docker/compose.yaml")["services"]
    for service in services.values():
        assert service["volumes"] == [f"results:{IMAGE_VARIABLES['IRSLAB_STORAGE']}"]
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
        assert service["healthcheck"]["test"]  # `up --wait` needs one
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8265:8265"]


def test_the_kuberay_job_writes_to_a_volume_that_every_pod_mounts():
    claim, job = YAML(typ="safe").load_all(ROOT / "launch/kuberay-job.yaml")
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    storage, cluster = IMAGE_VARIABLES["IRSLAB_STORAGE"], job["spec"]["rayClusterSpec"]
    _, script, _, out = job["spec"]["entrypoint"].split()
    assert (ROOT / Path(script).relative_to("/opt/irslab")).is_file()
    assert Path(out).is_relative_to(storage)
    assert (cluster["authOptions"], cluster["rayVersion"]) == ({"mode": "token"}, PINS["ray"])
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        (volume,), (container,) = pod["volumes"], pod["containers"]
        assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
        assert container["volumeMounts"] == [{"name": volume["name"], "mountPath": storage}]
        assert pod["securityContext"]["runAsNonRoot"]
    (owner,) = cluster["headGroupSpec"]["template"]["spec"]["initContainers"]
    assert Path(out).parent == Path(owner["command"][-1]) and "1000" in owner["command"]
