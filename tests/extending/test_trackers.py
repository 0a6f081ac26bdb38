"""With the real clients, which write only to this machine's disk or to a server that the test runs."""

import importlib.util
import json
import shutil
import subprocess
import sys
import threading

import pytest

import ppo_db
from ppo_db.storage import trackers
from tests.extending.wandb_server import WandbServer
from tests.support import TINY_CARTPOLE, environment, read_rows, rewound

TINY = TINY_CARTPOLE | {"nepochs": 1, "nminibatches": 1, "eager": True}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    for name, value in {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_DISABLE_META": "true",
        "WANDB_X_DISABLE_MACHINE_INFO": "true",
        "WANDB_CACHE_DIR": tmp_path / "cache",
        "MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }.items():
        monkeypatch.setenv(name, str(value))


def killed_and_resumed(tmp_path, track):
    """Updates 3 and 4 are made twice."""
    first = ppo_db.train(tmp_path / "first", **TINY, track=track, checkpoint_every=2, num_timesteps=128)
    folder = ppo_db.train(rewound(first.folder, tmp_path / "run"), resume=True, num_timesteps=160).folder
    return folder, [(int(row["tcount"]), float(row["opt_ent"])) for row in read_rows(folder / "progress.csv")]


def test_mlflow_gets_one_run_with_each_row_once(tmp_path):
    import mlflow

    _, rows = killed_and_resumed(tmp_path, "mlflow")
    client = mlflow.MlflowClient()
    (tracked,) = client.search_runs([client.get_experiment_by_name("ppo-db").experiment_id])
    assert [(point.step, point.value) for point in client.get_metric_history(tracked.info.run_id, "opt_ent")] == rows
    assert (len(rows), tracked.info.status, tracked.data.params["env"]) == (5, "FINISHED", "CartPole-v1")


def test_wandb_gets_one_run_with_each_row_once(tmp_path):
    from wandb.proto.wandb_internal_pb2 import Record

    folder, rows = killed_and_resumed(tmp_path, "wandb")
    ids, points = set(), []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        for record in map(Record.FromString, wandb_records(path.read_bytes())):
            ids.add(record.run.run_id)
            values = {item.key or item.nested_key[0]: item.value_json for item in record.history.item}
            points += [(record.history.step.num, float(values["opt_ent"]))] if values else []
    assert points == rows
    assert ids - {""} == {json.loads((folder / "tracker-wandb.json").read_text())["id"]}


def wandb_records(data):
    """LevelDB's log: after a header, chunks of checksum, length and kind, in blocks of 32 KiB."""
    place, record = 7, b""
    while place < len(data):
        if (left := -place % 32768) and left < 7:
            place += left
            continue
        length, kind = int.from_bytes(data[place + 4 : place + 6], "little"), data[place + 6]
        record, place = record + data[place + 7 : place + 7 + length], place + 7 + length
        if kind in (1, 4):
            yield record
            record = b""


def test_a_failing_tracker_stops_no_training_and_a_resume_sends_what_it_missed(tmp_path, monkeypatch, capsys):
    import mlflow

    (tmp_path / "mlruns").write_text("not a folder")
    assert ppo_db.train(tmp_path / "run", **TINY, track="mlflow", num_timesteps=64).state == "finished"
    assert capsys.readouterr().out.count("mlflow gets no more rows") == 1
    (tmp_path / "mlruns").unlink()
    ppo_db.train(tmp_path / "run", resume=True, num_timesteps=96)
    run_id = json.loads((tmp_path / "run/tracker-mlflow.json").read_text())["id"]
    assert [point.step for point in mlflow.MlflowClient().get_metric_history(run_id, "opt_ent")] == [32, 64, 96]


def test_mlflow_goes_on_from_what_its_store_has_in_the_experiment_that_is_asked_for(tmp_path, monkeypatch):
    import mlflow

    store, client = tmp_path / "mlruns", mlflow.MlflowClient()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment := client.create_experiment("mine"))
    shutil.copytree(store, tmp_path / "no run")
    ppo_db.train(tmp_path / "run", **TINY, track="mlflow", num_timesteps=32)
    shutil.copytree(store, tmp_path / "one row")
    ppo_db.train(tmp_path / "run", resume=True, num_timesteps=96)
    for backup in ("one row", "no run"):
        shutil.rmtree(store)
        shutil.copytree(tmp_path / backup, store)
        ppo_db.train(tmp_path / "run", resume=True)
        (tracked,) = client.search_runs([experiment])
        assert [point.step for point in client.get_metric_history(tracked.info.run_id, "opt_ent")] == [32, 64, 96]


@pytest.mark.exhaustive
def test_jobs_that_start_together_share_mlflows_new_default_store(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    program = "from ppo_db.storage.trackers import Mlflow, RunFolder; Mlflow(RunFolder('run'), {}, None)"
    jobs = [subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=environment()) for _ in range(2)]
    assert [job.wait(240) for job in jobs] == [0, 0]


@pytest.fixture
def wandb_server(monkeypatch):
    import wandb

    wandb.teardown()  # It reads its variables once.
    with WandbServer() as server:
        monkeypatch.setenv("WANDB_MODE", "online")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        for address in ("WANDB_BASE_URL", "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL"):
            monkeypatch.setenv(address, server.url)
        yield server
        wandb.teardown()
        server.shutdown()


def test_wandb_gets_the_rows_that_it_answered_with_503(wandb_server, tmp_path, monkeypatch, capsys):
    ppo_db.train(tmp_path / "run", **TINY, track="wandb", num_timesteps=32)
    with monkeypatch.context() as outage:
        outage.setattr(wandb_server, "takes_rows", False)
        outage.setattr(trackers, "SECONDS_TO_UPLOAD", 0.5)
        ppo_db.train(tmp_path / "run", resume=True, num_timesteps=96)
    assert (len(wandb_server.history), capsys.readouterr().out.count("a resume sends the rest")) == (1, 1)
    ppo_db.train(tmp_path / "run", resume=True, num_timesteps=128)
    assert [json.loads(row)["_step"] for row in wandb_server.history] == [32, 64, 96, 128]


def test_nor_does_one_that_hangs(tmp_path, monkeypatch, capsys):
    released = threading.Event()
    monkeypatch.setitem(trackers.CLIENTS, "mlflow", lambda *arguments: released.wait())
    monkeypatch.setattr(trackers, "SECONDS_TO_FINISH", 0.1)
    assert ppo_db.train(tmp_path / "run", **TINY, track="mlflow", num_timesteps=64).state == "finished"
    assert "it does not answer" in capsys.readouterr().out


def test_a_missing_extra_gives_the_install_line(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ppo_db.UsageError, match=r'pip install "\.\[wandb\]"'):
        ppo_db.train(tmp_path / "run", **TINY, track="wandb")
