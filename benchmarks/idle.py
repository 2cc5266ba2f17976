"""The CPU that a node uses while no decoder sends it anything."""

import subprocess
import tempfile
import time

import click
import psutil

from testkit import COMMAND


@click.command(help=__doc__)
@click.option("--model", required=True)
@click.option("--seconds", default=20.0, show_default=True)
def main(model: str, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as bus:
        command = [*COMMAND, "infer", "-m", model, "--bus", bus, "--publish", f"ipc://{bus}/out"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as node:
            assert node.stderr
            if not any("ready" in line for line in node.stderr):
                raise SystemExit("the node did not start")
            process = psutil.Process(node.pid)
            before = sum(process.cpu_times()[:2])
            time.sleep(seconds)
            print(f"An idle node uses {(sum(process.cpu_times()[:2]) - before) / seconds:.2%} of one core")
            node.terminate()


if __name__ == "__main__":
    main()
