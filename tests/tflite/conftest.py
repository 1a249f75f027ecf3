import json
import os
import resource
import subprocess

import pytest

pytest.register_assert_rewrite("interpreter")


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


@pytest.fixture
def tenpool(tmp_path):
    """Runs a subcommand on a model's bytes, within 1 GiB, and returns what it printed."""

    def run(subcommand, model, *options, status=0):
        (tmp_path / "in.tflite").write_bytes(model)
        command = [os.path.abspath(os.environ["TENPOOL"]), subcommand, "in.tflite", "--json"]
        done = subprocess.run(
            [*command, *options], cwd=tmp_path, capture_output=True, preexec_fn=cap_memory
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def plan(tenpool, tmp_path):
    """Returns the planned model and what was printed."""

    def run(model, *options):
        result = tenpool("plan", model, "--output", "out.tflite", *options)
        return (tmp_path / "out.tflite").read_bytes(), result

    return run
