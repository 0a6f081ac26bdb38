import base64
import html
import json
import re

from ppo_db.analysis.reading.plan import Planned, extend_plan
from tests.analysis.synthetic import command, make_run, without_drawing
from tests.support import DATA


def report(folder, *others):
    with without_drawing():
        result = command("report", folder, *others, "--out", folder / "report.html")
    assert result.status == 0, result.err
    return (folder / "report.html").read_text()


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def table(page, name):
    """The rows of the first table with this id or class."""
    body = re.search(rf'<table \w+="{name}">(.*?)</table>', page, re.DOTALL)[1]
    rows = re.findall(r"<tr>(.*?)</tr>", body, re.DOTALL)
    return [list(map(text_of, re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row, re.DOTALL))) for row in rows]


def make_seeds(folder, scores, **settings):
    for seed, score in enumerate(scores):
        make_run(folder / f"{len(list(folder.iterdir()))}", [0, score], seed=seed, **settings)


def test_scores_aggregates_and_score_kept(tmp_path):
    # In Breakout random play scores 1.7 and a human 30.5.
    make_seeds(tmp_path, [16.1, 30.5])
    make_seeds(tmp_path, [7.3, 7.3], box_noise=True)
    make_seeds(tmp_path, [1.7, 1.7], bonus="icm")
    make_seeds(tmp_path, [9, 9], bonus="icm", box_noise=True)
    make_seeds(tmp_path, [6.6, 6.6], preset="random")
    page = report(tmp_path)
    assert table(page, "final-scores") == [
        ["game", "variant", "db", "icm", "random"],
        ["Breakout", "clean", "23.3 ± 10.2 (2)", "1.7 ± 0.0 (2)", "3.3 ± 0.0 (2)"],
        ["Breakout", "box", "7.30 ± 0.00 (2)", "9.00 ± 0.00 (2)", "not run"],
    ]
    assert [row[:2] for row in table(page, "iqm")[1:3]] == [
        ["db", "0.750 [0.500, 1.000]"],
        ["icm", "0.000 [0.000, 0.000]"],
    ]
    never, always = "0.00 [0.00, 0.00]", "1.00 [1.00, 1.00]"
    assert table(page, "improvement")[2] == ["icm", never, "", never]
    assert table(page, "improvement")[3] == ["random", never, always, ""]
    assert [row[4] for row in table(page, "gain-kept")] == ["kept", "20%", ""]
    assert table(page, "differing-settings") == [["setting", "db", "icm"], ["bonus", "db", "icm"]]


def test_gaps_are_marked_and_not_averaged(tmp_path):
    make_run(tmp_path / "Breakout/clean/db-0", [4])
    make_run(tmp_path / "Breakout/clean/db-1", [1000], seed=1, state="stopped")
    make_run(tmp_path / "Breakout/box/db-0", [2.85], box_noise=True)
    make_run(tmp_path / "Pong/clean/db-0", [], env="Pong", state="failed")
    make_run(tmp_path / "copy", [3], env="CartPole-v1")
    make_run(tmp_path / "longer", [0, 5], env="CartPole-v1")
    extend_plan(tmp_path, [Planned("Breakout/clean/db-2", "Breakout", "clean", "db", 2)])
    page = report(tmp_path)
    scores = table(page, "final-scores")
    assert scores[1][2] == "4.00 (1) single seed, 1 unfinished, 1 missing"
    assert scores[3][3] == "4.00 ± 1.41 (2) repeated seed, unequal lengths"
    assert scores[4][2] == "1 failed"
    notes = "single seed, clean: 1 unfinished, clean: 1 missing, 1 not audited"
    assert table(page, "gain-kept")[1][2:] == ["2.30", "1.15", "50%", "", notes]
    assert "1.70 (published, not measured)" in page
    assert "not every method has a final score: Pong." in page
    with without_drawing():
        assert "1 missing" in command("report", tmp_path / "Breakout", "--out", tmp_path / "part.html").out


def test_the_page_holds_its_curves(tmp_path):
    make_run(tmp_path / "run", env="MontezumaRevenge", columns={"rooms_seen": [1, 1, 2], "coverage": [5, 6, 7]})
    assert command("report", tmp_path, "--out", tmp_path / "report.html").status == 0
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', (tmp_path / "report.html").read_text())
    labels = [b"coverage", b"score (eprew)", b"bonus (bonus_mean)", b"rooms seen"]
    for label, picture in zip(labels, pictures, strict=True):
        assert label in base64.b64decode(picture)


def test_a_single_seed_gives_no_interval(tmp_path):
    make_seeds(tmp_path, [16.1])
    page = report(tmp_path, DATA / "original-run")
    assert table(page, "iqm")[1:] == [["db", "0.500", ""]]
    assert "Left out, with no final score: db (original)." in page


def test_audits_and_rooms(tmp_path):
    for seed, rooms in enumerate(["1", "0 1 4"]):
        columns = {"rooms_seen": [len(rooms.split())]}
        folder = make_run(tmp_path / str(seed), [0], env="MontezumaRevenge", seed=seed, columns=columns)
        folder.monitor.write_text(f"# {{}}\nr,l,t,step,rooms,positions\n0.0,9,1.0,9,{rooms},5\n0.0,9,2.0,18,1 2")
    audit = {"format": 1, "noise": "box", "steps": 100, "transitions": 64, "clean_mean": 2.5, "mean_shift": None}
    audit |= {"noise_share": {"value": 0.25, "low": 0.2, "high": 0.3}}
    audit |= {"rank_correlation": {"value": 0.5, "low": None, "high": None}}
    folder.audit("box").write_text(json.dumps(audit))
    folder.audit("pixel").write_text("{")
    page = report(tmp_path)
    kind, share, position, noise, *others = table(page, "audit-results")[1][2:]
    assert [kind, share, *others] == ["box", "0.250 [0.200, 0.300]", "0.500", "", "2.5", "100", "64"]
    assert position == noise == ""  # An audit of format 1 has no probes.
    assert "audit-pixel.json is left out" in page
    assert re.findall(r'class="room (\w+)">(\d+)', page) == [("some", "0"), ("all", "1"), ("some", "4")]
    assert "Rooms per run: 1, 3" in page


def test_an_audit_stands_beside_its_untrained_control(tmp_path):
    def measured(share, position, noise):
        probes = {"position_noisy": {"r2": position}, "noise": {"r2": noise}}
        return {"noise_share": {"value": share, "low": None, "high": None}, "probes": probes}

    audit = {"format": 2, "noise": "box", "steps": 100, "transitions": 64, "clean_mean": 2.5}
    audit |= {"rank_correlation": None, "untrained": measured(0.98, 0.76, 0.0)}
    audit |= {"mean_shift": {"value": 0.000611, "low": 0.000607, "high": 0.000615}}
    make_run(tmp_path / "run", [0]).audit("box").write_text(json.dumps(audit | measured(0.42, 0.88, 0.66)))
    *controlled, _, shift = table(report(tmp_path), "audit-results")[1][3:8]
    assert controlled == ["0.420 untrained 0.98", "0.88 untrained 0.76", "0.66 untrained 0"]
    assert shift == "0.000611 [0.000607, 0.000615]"  # A bonus has any scale, so fixed decimals would hide it.


def test_users_text_stays_text(tmp_path):
    attack = "<script>alert(1)</script>{{ 7 * 7 }}"
    make_run(tmp_path / "<img src=x>", comments=attack, init_from=attack)
    make_run(tmp_path / "plain")
    page = report(tmp_path)
    assert "<script" not in page
    assert "<img src=x" not in page
    assert ["comments", "(empty)", attack] in table(page, "differing-settings")


def test_an_empty_run_gives_a_page_that_says_so(tmp_path):
    make_run(tmp_path / "run", [], state="starting")
    assert "It has logged no update yet." in report(tmp_path)


def test_comparisons_across_lengths_are_marked(tmp_path):
    make_run(tmp_path / "db", [4])
    make_run(tmp_path / "db-box", [0, 4], box_noise=True)
    make_run(tmp_path / "icm", [0, 9], bonus="icm")
    page = report(tmp_path)
    assert "since the runs differ in length: Breakout." in page
    notes = "single seed, unequal lengths (100 and 200 steps here), 1 not audited"
    assert table(page, "gain-kept")[1][4:] == ["100%", "", notes]


def test_seeds_that_are_fine_tuned_from_their_own_parents_are_one_method(tmp_path):
    for seed in (1, 2):
        make_run(tmp_path / f"fresh-{seed}", [1], seed=seed)
        make_run(tmp_path / f"tuned-{seed}", [5], seed=seed, init_from=f"~elsewhere/curious-{seed}")
    assert table(report(tmp_path), "final-scores") == [
        ["game", "db", "db, init_from=~elsewhere/curious-SEED"],
        ["Breakout", "1.00 ± 0.00 (2)", "5.00 ± 0.00 (2) earlier steps not counted"],
    ]
