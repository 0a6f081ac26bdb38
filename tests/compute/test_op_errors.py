"""When an op fails, `train` and `doctor` name the cause."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import tensorflow as tf

import ppo_db
from ppo_db.compute.op_errors import cause_of
from ppo_db.diagnostics import doctor
from ppo_db.learners.common.adam import Adam
from tests.support import TINY_CARTPOLE, environment, run

# As TensorFlow words it when the GPU's part of a graph fails, and the host's part with it.
TWO_ROOTS = """Graph execution error:

Detected at node Conv2D defined at (most recent call last):
  File "layers.py", line 104, in __call__

2 root error(s) found.
  (0) FAILED_PRECONDITION:  DNN library initialization failed. Look at the errors above for more details.
\t [[{{node Conv2D}}]]
\t [[concat/_12]]
  (1) FAILED_PRECONDITION:  DNN library initialization failed. Look at the errors above for more details.
\t [[{{node Conv2D}}]]
0 successful operations.
0 derived errors ignored. [Op:__inference_decide_graph_412]"""
CUDNN_LOG = (
    "E0000 00:00:1.2 7 cuda_dnn.cc:522] Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.\n"
)


def test_the_cause_is_found_in_a_real_error_of_a_graph():
    with pytest.raises(tf.errors.OpError) as raised:
        tf.function(tf.linalg.inv)(tf.zeros((2, 2)))
    assert cause_of(raised.value) == "InvalidArgumentError: Input is not invertible"


def test_a_cause_that_two_devices_report_is_named_once():
    assert cause_of(tf.errors.FailedPreconditionError(None, None, TWO_ROOTS)) == (
        "FailedPreconditionError: DNN library initialization failed. Look at the errors above for more details"
    )


def test_a_run_that_is_out_of_memory_names_the_slice_size(tmp_path, monkeypatch):
    def greedy_apply(self, gradients, rate):
        self.steps.assign(tf.reduce_sum(tf.fill([2**50], self.steps))[()])

    monkeypatch.setattr(Adam, "apply", greedy_apply)
    with pytest.raises(ppo_db.TrainingFailure, match=r"out of memory \(.*OOM when.*--slice_size below 4,096") as raised:
        ppo_db.train(tmp_path, **TINY_CARTPOLE, num_timesteps=1, quiet=True)
    assert "\n" not in str(raised.value)
    assert "[Op:" not in str(raised.value)


def test_the_doctor_shows_what_cudnn_logged_whatever_the_users_log_level(monkeypatch):
    def probe(command, env, **options):
        answer = '{"tensorflow": "2", "gpus": 1, "bfloat16": true, "device": "H100", "failure": "DNN failed"}'
        return SimpleNamespace(returncode=0, stdout=answer, stderr=CUDNN_LOG * 2 * (env["TF_CPP_MIN_LOG_LEVEL"] < "3"))

    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
    monkeypatch.setattr(subprocess, "run", probe)
    assert doctor.check_devices().found.endswith(
        "fails on H100: DNN failed; Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0"
    )


@pytest.mark.parametrize(("visible_gpus", "level"), [("0", "2"), ("", "3")])
def test_a_command_keeps_tensorflows_error_log_where_a_gpu_is_expected(visible_gpus, level):
    program = "import os\nfrom ppo_db.cli.main import main\ntry: main(['--version'])\n"
    program += "finally: print(os.environ['TF_CPP_MIN_LOG_LEVEL'])"
    variables = {name: value for name, value in environment().items() if not name.startswith("TF_")}
    done = run(sys.executable, "-c", program, env=variables | {"CUDA_VISIBLE_DEVICES": visible_gpus})
    assert done.stdout.split()[-1] == level
