"""The manifests, against a real API server. No pod runs: there is no kubelet."""

import base64
import json
import re
import subprocess

import pytest

from testkit.cameras import free_port
from tests.support.docker import MANUAL, call
from tests.support.media import ROOT
from tests.support.processes import program, wait_for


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
    command = [program("kubectl"), f"--server=https://127.0.0.1:{port}", "--token=secret", "--kubeconfig=/dev/null"]
    command += ["--insecure-skip-tls-verify", f"--cache-dir={tmp_path}/cache"]
    wait_for(lambda: subprocess.run([*command, "get", "--raw=/readyz"], capture_output=True).returncode == 0, 120)
    return lambda *arguments, **options: call(*command, *arguments, **options)


def test_a_restricted_namespace_takes_both_variants_without_a_warning(kubectl, compose):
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
