"""One release of the chart, in a namespace of its own, on the cluster that the caller named."""

import json
import secrets
import subprocess
import sys
import time
from base64 import b64decode
from contextlib import contextmanager
from pathlib import Path

from samegrain.client import connect
from tests.support.services import ROOT, eventually

CHART = ROOT / "k8s/samegrain"
NAME = "samegrain"
WAIT_S = 600
INSIDE = Path(__file__).with_name("inside.py").read_text()


def run(*command, check=True, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, **options)
    assert done.returncode == 0 or not check, f"{command}: {done.stdout.decode()[-2000:]}{done.stderr.decode()}"
    return done.stdout


def labelled(*components):
    return f"--selector=app.kubernetes.io/instance={NAME}" + (
        f",app.kubernetes.io/component in ({','.join(components)})" if components else ""
    )


class Release:
    def __init__(self, context, image, values_file, values, folder):
        self.namespace, self.image, self.values, self.folder = f"e2e-{secrets.token_hex(3)}", image, values, folder
        self._kubectl = ["kubectl", f"--context={context}", f"--namespace={self.namespace}"]
        self._helm = ["helm", f"--kube-context={context}", f"--namespace={self.namespace}"]
        self._values_files = [f"--values={values_file}"] if values_file else []
        repository, _, tag = image.rpartition(":")
        values["image"] = {"repository": repository, "tag": tag}

    def kubectl(self, *arguments, **options):
        return run(*self._kubectl, *arguments, **options)

    def helm(self, *arguments, **options):
        return run(*self._helm, *arguments, **options)

    def with_values(self, verb, *flags):
        values = json.dumps(self.values).encode()
        return self.helm(verb, NAME, CHART, "--values=-", *self._values_files, *flags, input=values)

    def upgrade(self, **changes):
        self.values |= changes
        self.with_values("upgrade", "--install")
        self.settle()

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def pods(self, *components):
        return [pod["metadata"]["name"] for pod in self.get("pods", labelled(*components))["items"]]

    def settle(self):
        """Wait until every job is done, every rollout is complete, and no old pod lingers."""

        def settled(item):
            status = item["status"]
            if item["kind"] == "Job":
                return status.get("succeeded")
            if item["kind"] == "Pod":
                ready = any(
                    each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", [])
                )
                chore = item["spec"]["restartPolicy"] != "Always"
                return (ready or chore) and "deletionTimestamp" not in item["metadata"]
            counts = {status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")}
            seen = status.get("observedGeneration") == item["metadata"]["generation"]
            return seen and counts == {item["spec"]["replicas"]}

        def everything():
            return self.get("deployments,statefulsets,jobs,pods", labelled())["items"]

        eventually(lambda: all(map(settled, everything())) or time.sleep(3), WAIT_S)

    def secret(self, name):
        return {file: b64decode(data) for file, data in self.get("secret", f"{NAME}-{name}").get("data", {}).items()}

    def certs(self, name):
        folder = self.folder / name
        if not folder.exists():
            folder.mkdir()
            for file, content in self.secret(name).items():
                (folder / file).write_bytes(content)
        return folder

    @contextmanager
    def forward(self, target=f"service/{NAME}", port=7800):
        command = [*self._kubectl, "port-forward", target, f":{port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().split()[2]  # Forwarding from ADDRESS -> PORT
            finally:
                process.kill()

    @contextmanager
    def client(self, principal="admin"):
        with self.forward() as address, connect(address, certs=self.certs(f"client-{principal}")) as sg:
            yield sg

    def inside(self, pod, function, *arguments):
        """Call a function of inside.py in a pod."""
        return json.loads(self.kubectl("exec", pod, "--", "python", "-c", INSIDE, function, json.dumps(arguments)))

    @contextmanager
    def meanwhile(self, pod, function):
        """Run a function of inside.py until the block ends. It then fills the dict that it gave."""
        command = [*self._kubectl, "exec", "--stdin", pod, "--", "python", "-c", INSIDE, function, "[]"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout.readline() == "started\n"
            report = {}
            yield report
            report |= json.loads(process.communicate("stop\n")[0])

    def describe(self):
        logs = ["logs", labelled(), "--all-containers", "--prefix", "--tail=25", "--ignore-errors"]
        for arguments in (["get", "pods", "--output=wide"], ["events", "--types=Warning"], logs):
            print(self.kubectl(*arguments, check=False).decode(), file=sys.stderr)
