"""The choice of a device, on a machine whose GPUs are names in a list."""

from types import SimpleNamespace

import pytest
import tensorflow as tf

import ppo_db
from ppo_db import version
from ppo_db.cli.main import main
from ppo_db.compute import cuda, devices
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.machine import Placement
from ppo_db.diagnostics import doctor, probes
from ppo_db.jobs.banner import banner
from tests.compute.gpu_kernels import FAKE_GPU
from tests.support import TINY_CARTPOLE, flags

MISSING_LIBRARY = """
I0000 dso_loader.cc:59] Successfully opened dynamic library libcublas.so.12
I0000 dso_loader.cc:73] Could not load dynamic library 'libcudnn.so.9'; dlerror: libcudnn.so.9: cannot open it
W0000 gpu_device.cc:2342] Cannot dlopen some GPU libraries.
"""


@pytest.fixture
def two_gpus(monkeypatch):
    """As in TensorFlow, all are visible at first, and the choice is final once it has `started`."""
    machine = SimpleNamespace(visible=["a", "b"], started=False)

    def set_visible(gpus, kind):
        if machine.started:
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        machine.visible, machine.started = gpus, True

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a", "b"])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: machine.visible)
    monkeypatch.setattr(tf.config, "set_visible_devices", set_visible)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: FAKE_GPU)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda gpu, grows: None)
    return machine


def set_up(device, has_images, **options):
    config = ppo_db.Config(device=device, deterministic=False)
    return devices.set_up(config, has_images, Placement(cpus=1, local_rank=1), **options)


def warnings_of(device="auto", *, has_images=True, other_rank=None):
    communicator = Communicator()
    if other_rank:
        communicator.share = lambda own: [own, other_rank]
    spec = SimpleNamespace(observation=SimpleNamespace(has_images=has_images))
    job = SimpleNamespace(
        config=ppo_db.Config(device=device), spec=spec, communicator=communicator, placement=Placement(1), start=None
    )
    lines = banner(job, SimpleNamespace(describe_batch=str), {"precision": "float32", "device": "Xeon"})
    return " ".join(line for line in lines if line.startswith("Warning"))


@pytest.mark.parametrize(
    ("device", "has_images", "taken"),
    [("auto", True, ["b"]), ("auto", False, []), ("gpu", False, ["b"]), ("cpu", True, [])],
)
def test_auto_takes_the_ranks_gpu_only_for_images(device, has_images, taken, two_gpus):
    engine = set_up(device, has_images)
    assert two_gpus.visible == taken
    assert engine.direct_calls == (not taken and not has_images)
    assert ("cuDNN" in devices.describe_device()) == bool(taken)


def test_a_process_that_hid_its_gpu_cannot_get_it_back_but_still_loads_any_agent(two_gpus):
    set_up("cpu", True)
    with pytest.raises(ppo_db.UsageError, match=r"device is gpu, but .* already started on the CPU"):
        set_up("gpu", True)
    assert not set_up("gpu", True, insist=False).on_gpu
    assert "already started on the CPU" in warnings_of()


def test_a_process_with_a_gpu_can_still_train_on_the_cpu(two_gpus):
    assert set_up("gpu", True).on_gpu
    engine = set_up("cpu", True)
    with engine.placed():
        assert not (engine.on_gpu or devices.on_gpu() or "cuDNN" in devices.describe_device())
    assert devices.on_gpu()


def test_gpu_without_one_is_bad_input_but_a_run_from_a_gpu_loads(tmp_path, monkeypatch, capsys):
    assert main(["train", *flags(**TINY_CARTPOLE, device="gpu", out=tmp_path / "refused")]) == 2
    assert "finds no GPU. CUDA_VISIBLE_DEVICES='' hides them all" in capsys.readouterr().err
    assert not (tmp_path / "refused").exists()

    with monkeypatch.context() as machine:
        machine.setattr(devices, "_gpu", lambda: FAKE_GPU)
        run = ppo_db.train(tmp_path / "run", **TINY_CARTPOLE, device="gpu", deterministic=False, num_timesteps=1)
    assert "float32 on Fake GPU" in capsys.readouterr().out
    assert len(ppo_db.evaluate(ppo_db.load_agent(run), episodes=1)) == 1
    with pytest.raises(ppo_db.UsageError, match="--device cpu"):
        ppo_db.train(run, resume=True, num_timesteps=64)
    assert ppo_db.train(run, resume=True, num_timesteps=64, device="cpu").steps == 64


def test_the_cause_is_what_a_talkative_tensorflow_logs(monkeypatch):
    def talk(command, env, **options):
        is_talkative = env["TF_CPP_MIN_LOG_LEVEL"] == "0" and "dso_loader" in env["TF_CPP_VMODULE"]
        return SimpleNamespace(stderr=MISSING_LIBRARY * 2 * is_talkative)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(cuda.subprocess, "run", talk)
    with pytest.raises(ppo_db.UsageError, match=r"no GPU\. Could not load dynamic library 'libcudnn.so.9'\. Check"):
        set_up("gpu", True)


@pytest.mark.parametrize(
    ("visible", "has_driver", "sign"),
    [("0", False, "CUDA_VISIBLE_DEVICES is 0"), (None, True, "driver"), (None, False, ""), ("-1", True, "")],
)
def test_auto_warns_where_a_gpu_is_to_be_expected(visible, has_driver, sign, monkeypatch, tmp_path):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cuda, "_DRIVER_FILE", tmp_path if has_driver else tmp_path / "missing")
    assert sign in warnings_of()
    assert bool(warnings_of()) == bool(sign)
    assert warnings_of("cpu") == warnings_of(has_images=False) == ""


def test_rank_0_warns_of_the_other_ranks_devices():
    assert "differ: rank 0 has Xeon, rank 1 has H100" in warnings_of(other_rank=("H100", ""))
    assert warnings_of(other_rank=("Xeon", "its reason.")) == "Warning: rank 1 trains on the CPU: its reason."
    assert warnings_of(other_rank=("Xeon", "")) == ""


def test_an_update_that_fails_on_the_device_is_a_problem_to_the_doctor(two_gpus, monkeypatch):
    def fail():
        raise tf.errors.InternalError(None, None, "no kernel image is available")

    monkeypatch.setattr(probes, "_update_once", fail)
    monkeypatch.setattr(probes, "ask", lambda probe: probe())
    level, found, fix = doctor.check_devices()
    assert level == "problem"
    assert "an update fails on Fake GPU: InternalError: no kernel image is available" in found
    assert "--device cpu" in fix


def test_cudnns_version_is_recorded(monkeypatch):
    monkeypatch.setattr(version.metadata, "version", lambda name: f"{name} 1")
    assert version.versions()["nvidia-cudnn-cu12"] == "nvidia-cudnn-cu12 1"
    monkeypatch.setattr(cuda.ctypes, "CDLL", lambda name: SimpleNamespace(cudnnGetVersion=lambda: 91002))
    monkeypatch.setattr(devices, "_gpu", lambda: FAKE_GPU)
    assert devices.describe_device()["cuDNN"] == "91002"
