"""The manifests, against a real API server. No pod runs: there is no kubelet."""

import base64
import json
import re
import shutil
import subprocess

import pytest

from framebus import NatsLogin
from testkit.cameras import free_port
from tests.support.docker import MANUAL, call, documented
from tests.support.media import ROOT
from tests.support.processes import get, program, wait_for


@pytest.fixture
def kubectl(spawn, tmp_path):
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    call(program("openssl"), "genrsa", "-out", tmp_path / "key", 2048)
    (tmp_path / "tokens").write_text("secret,tester,1,system:masters\n")
    spawn(program("etcd"), "--listen-client-urls", store, "--advertise-client-urls", store, "--listen-peer-urls", peers)
    spawn(
        program("kube-apiserver"),
        *(f"--etcd-servers={store}", "--bind-address=127.0.0.1", f"--secure-port={port}", "--cert-dir=certificates"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--token-auth-file=tokens"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key", "--service-account-issuer=test"),
        "--service-cluster-ip-range=10.0.0.0/24",
    )
    server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    parts = {"cluster": server, "user": {"token": "secret"}, "context": {"cluster": "test", "user": "test"}}
    config = {f"{kind}s": [{"name": "test", kind: part}] for kind, part in parts.items()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config | {"current-context": "test"}))
    command = [program("kubectl"), f"--kubeconfig={tmp_path}/kubeconfig", f"--cache-dir={tmp_path}/cache"]
    wait_for(lambda: subprocess.run([*command, "get", "--raw=/readyz"], capture_output=True).returncode == 0, 120)
    return lambda *arguments, **options: call(*command, *arguments, **options)


def test_a_restricted_namespace_takes_the_sharded_variants_without_a_warning(kubectl, compose):
    create, apply = re.search(r"^kubectl (create secret .*) \| kubectl (.*)", MANUAL, re.MULTILINE).groups()
    for password in ("first", "pa$$word"):  # the same command makes the Secret and edits it
        (compose.folder / "secrets/passwords/gate").write_text(password)
        kubectl(*apply.split(), input=kubectl(*create.split(), cwd=compose.folder.parent))
    secret = json.loads(kubectl("get", "secret", "framebus-password-files", "-o", "json"))
    assert base64.b64decode(secret["data"]["gate"]) == b"pa$$word"

    for variant, replicas, gpus in (("base", 2, None), ("intel", 1, {"gpu.intel.com/i915": "1"})):
        kubectl("create", "namespace", variant)
        kubectl("label", "namespace", variant, "pod-security.kubernetes.io/warn=restricted")
        folder = ROOT / "compose/kubernetes" / variant
        kubectl("apply", "-n", variant, "-k", folder, "--validate=strict", "--warnings-as-errors")
        spec = json.loads(kubectl("get", "-n", variant, "statefulset", "framebus", "-o", "json"))["spec"]
        (container,) = spec["template"]["spec"]["containers"]
        assert spec["replicas"] == replicas
        assert {"name": "SHARDS", "value": str(replicas)} in container["env"]
        assert container["resources"].get("limits") == gpus
        (mount,) = (each for each in container["volumeMounts"] if each["mountPath"] == "/etc/passwords")
        (volume,) = (each for each in spec["template"]["spec"]["volumes"] if each["name"] == mount["name"])
        assert volume["secret"]["secretName"] == secret["metadata"]["name"]
        assert "subPath" not in mount  # which would never be updated
        assert "cameras:" in kubectl("get", "-n", variant, "configmap", "framebus-site", "-o", "yaml")


def as_started(container, kubectl):
    """A container's arguments and variables, as a kubelet would work them out."""

    def data(kind, name):
        found = json.loads(kubectl("get", kind, name, "--ignore-not-found", "-o", "json") or '{"data": {}}')["data"]
        return {key: base64.b64decode(text).decode() if kind == "secret" else text for key, text in found.items()}

    def expanded(text):
        return re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], text)

    env = {}
    for source in container.get("envFrom", ()):
        ((kind, reference),) = source.items()
        env |= data(kind.removesuffix("Ref").lower(), reference["name"])
    for each in container.get("env", ()):
        key = each.get("valueFrom", {}).get("secretKeyRef")
        env[each["name"]] = data("secret", key["name"])[key["key"]] if key else expanded(each["value"])
    return [expanded(word) for word in container["args"]], env


def test_the_cluster_variant_scales_and_its_pods_commands_form_a_cluster(
    kubectl, spawn, start, listen, model, clip, bus, tmp_path
):
    controllers = "--controllers=deployment,replicaset,statefulset,serviceaccount", "--leader-elect=false"
    spawn(program("kube-controller-manager"), "--kubeconfig=kubeconfig", "--secure-port=0", *controllers)
    levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("warn", "enforce"))
    kubectl("label", "namespace", "default", *levels)
    token = "1e5" + "0f" * 20  # which starts like a number
    manual = documented("kubectl scale").replace("$(openssl rand -hex 24)", token)
    secret, apply, scale, status, report = (line.split()[1:] for line in manual.splitlines()[2:])

    def pods(name, count):
        selector = f"--selector=app.kubernetes.io/name={name}"
        found = json.loads(kubectl("get", "pods", selector, "-o", "json"))["items"]
        return len(found) == count and found

    kubectl(*secret)
    kubectl(*apply, "--validate=strict", "--warnings-as-errors", cwd=ROOT)
    (first,) = wait_for(lambda: pods("framebus-host", 1), 60)
    kubectl(*scale)
    kubectl(*apply, cwd=ROOT)
    scaled = json.loads(kubectl("get", "deployment", "framebus-host", "--subresource=scale", "-o", "json"))
    assert scaled["spec"] == {"replicas": 3}
    hosts = wait_for(lambda: pods("framebus-host", 3))
    assert first["metadata"]["uid"] in {pod["metadata"]["uid"] for pod in hosts}
    kubectl(*scale[:-1], 2)
    wait_for(lambda: pods("framebus-host", 2))
    assert first["spec"]["terminationGracePeriodSeconds"] >= 12

    # From here on, only paths and addresses differ from those in the pods.
    (pod,) = wait_for(lambda: pods("framebus-nats", 1))
    service = json.loads(kubectl("get", "service", "framebus-nats", "-o", "json"))["spec"]
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    (config,) = (each["configMap"]["name"] for each in pod["spec"]["volumes"] if "configMap" in each)
    for name, text in json.loads(kubectl("get", "configmap", config, "-o", "json"))["data"].items():
        (tmp_path / name).write_text(text)
    (nats,), (host,) = pod["spec"]["containers"], first["spec"]["containers"]
    port, monitor, http = free_port(), free_port(), free_port()
    address = f"nats://127.0.0.1:{port}"
    site = shutil.copytree(model.parent, tmp_path / "site")
    gate = {"source": str(clip(0, 100)), "live": True, "loop": True, "fps": 12, "lines": {"door": [[0.5, 1], [0.5, 0]]}}
    (site / "site.yaml").write_text(json.dumps({"model": model.name, "cameras": {"gate": gate}}))
    places = {"/etc/nats": tmp_path, "/etc/framebus": site, "/tmp/bus": bus}
    places |= {"0.0.0.0:9555": http, "nats://framebus-nats": address}

    def here(text):
        return re.sub("|".join(places), lambda match: str(places[match[0]]), text)

    words, env = as_started(nats, kubectl)
    local = "--jetstream", "--store_dir", tmp_path, "--addr", "127.0.0.1", "--port", port, "--http_port", monitor
    spawn(program("nats-server"), *map(here, words), *local, env=env)
    wait_for(lambda: get(monitor, nats["readinessProbe"]["httpGet"]["path"])[0] == 200)
    words, env = as_started(host, kubectl)
    env = {name: here(value) for name, value in env.items()}
    start(*map(here, words), env=env | {"FRAMEBUS_CACHE_DIR": tmp_path / "models"})
    listener = listen(["det", "event"], address, nats=NatsLogin(token=token))
    listener.wait_for_frames("gate", seconds=90)
    probes = "startupProbe", "livenessProbe", "readinessProbe"
    assert {get(http, host[probe]["httpGet"]["path"])[0] for probe in probes} == {200}

    def executed(command):
        return start(*map(here, command[command.index("framebus") + 1 :]), env=env).wait().stdout

    wait_for(lambda: listener.others, 60)
    assert re.search(r" ready .* gate", executed(status))
    assert re.search(r"gate +door .* [1-9]", executed(report))
    assert "cannot log in" in start("report", address).wait(2).log
