import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import tensorve as tv
from contract.jax.device import Device
from tests.compare import assert_close

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run_together(*commands):
    """The standard output of each."""
    started = [
        subprocess.Popen([sys.executable, *map(str, command)], cwd=ROOT, text=True, stdout=-1, stderr=-1)
        for command in commands
    ]
    try:
        outputs = [process.communicate(timeout=240) for process in started]
    finally:
        for process in started:
            process.kill()
    assert not any(process.returncode for process in started), "\n".join(errors for _, errors in outputs)
    return [out for out, _ in outputs]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def test_four_devices():
    assert "checked" in run_together(["-m", "tests.several_devices", 4])[0]


def test_two_processes_of_two_devices():
    address = free_address()
    assert all(
        "checked" in out for out in run_together(*(["-m", "tests.several_devices", 2, address, i] for i in (0, 1)))
    )


def test_the_example_on_two_hosts():
    address = free_address()
    first, _ = run_together(*(["-m", "examples.many_devices", "--cluster", address, 2, i] for i in (0, 1)))
    assert "8,000 cases on 2 devices of 2 hosts" in first


def test_a_new_batch_size_seldom_compiles(monkeypatch):
    lowered, run = [], Device.run
    monkeypatch.setattr(Device, "run", lambda *given: lowered.append(1) or run(*given))
    query = tv.compile(tv.example("sprinkler"), backend="xla")
    for rows in 50, 49, 51, 57, 64:
        logs = jax.random.normal(jax.random.key(0), (64, 2))[:rows]
        out = query(np.full((rows, 4), -1), {"Cloudy": logs})
        assert_close(out["Cloudy"], jax.nn.softmax(logs), 1e-6)
    assert len(lowered) == 2
