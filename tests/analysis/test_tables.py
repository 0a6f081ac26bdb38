"""`ppo-db stats --by-method`, and tables as Markdown and LaTeX."""

import json
import shutil

import pytest

from ppo_db.analysis.tables.text_tables import TextTable, latex, markdown
from ppo_db.analysis.text import decimals_for
from ppo_db.config.protocols import PROTOCOLS
from tests.analysis.synthetic import command, make_run
from tests.analysis.test_report import report, table
from tests.support import run

AWKWARD = r'[a]_b & 50% #1 $x^2$ \input{z} ~<|>`"* -- β×Γ ^^M'


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    scores = {
        ("CartPole-v1", "ppo"): [500, 400],
        ("CartPole-v1", "a2c"): [100, 200],
        ("Acrobot-v1", "ppo"): [-9, -1],
        ("Acrobot-v1", "a2c"): [-5, -3],
    }
    for (env, algo), seeds in scores.items():
        for seed, score in enumerate(seeds):
            columns = {"first_reward_step": [1 if score > 0 else None]}
            make_run(folder / f"{env}-{algo}-{seed}", [score], env=env, algo=algo, seed=seed, columns=columns)
    return folder


def test_methods_by_game_and_over_all_games(runs):
    # From the worst run to the best, ppo has 0, 1, 0.75 and 1, and a2c has 0.5, 0.75, 0 and 0.25.
    assert command("stats", runs, "--by-method").out.splitlines()[:6] == [
        "**Final scores**: mean ± standard deviation over 2 finished runs",
        "",
        "| method   |       Acrobot-v1 |   CartPole-v1 |         IQM (min-max) |",
        "|:---------|-----------------:|--------------:|----------------------:|",
        "| a2c      | **-4.00 ± 1.41** |      150 ± 71 |     0.38 [0.25, 0.50] |",
        "| ppo      |     -5.00 ± 5.66 |  **450 ± 71** | **0.88 [0.38, 1.00]** |",
    ]
    rows = json.loads(command("stats", runs, "--by-method", "--json").out)
    assert [rows[0][name] for name in ("value", "std", "high")] == pytest.approx([-4, 2**0.5, -4 + 12.706205])
    assert [(row["method"], row["measure"], row["runs"], row["value"]) for row in rows[4:]] == [
        ("a2c", "iqm_final_score", 4, 0.375),
        ("ppo", "iqm_final_score", 4, 0.875),
    ]


def test_latex_with_labels_order_and_digits(runs):
    flags = "--digits", 1, "--transpose", "--order", "ppo,CartPole-v1", "--label", "ppo=PPO_1 & co"
    lines = [" ".join(line.split()) for line in command("stats", runs, "--latex", *flags).out.splitlines()]
    assert [line for line in lines if not line.startswith("%")][:6] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"game & PPO\_1 \& co & a2c \\",
        r"\midrule",
        r"CartPole-v1 & \textbf{450.0 $\pm$ 70.7} & 150.0 $\pm$ 70.7 \\",
        r"Acrobot-v1 & $-$5.0 $\pm$ 5.7 & \textbf{$-$4.0 $\pm$ 1.4} \\",
    ]


def test_a_game_with_gaps_is_flagged_and_has_no_winner(tmp_path):
    for seed, state in enumerate(["finished", "finished", "failed"]):
        make_run(tmp_path / f"db-{seed}", [0], seed=seed, state=state, columns={"coverage": [10 + 2 * seed]})
    make_run(tmp_path / "icm", [0], bonus="icm", columns={"coverage": [20]})
    assert command("stats", tmp_path, "--markdown").out.splitlines() == [
        "**Coverage**: mean ± standard deviation over finished runs (their number)",
        "",
        "| method   |        Breakout |",
        "|:---------|----------------:|",
        "| db       | 11.0 ± 1.4 (2)† |",
        "| icm      |        20.0 (1) |",
        "",
        "- † Breakout, 1 failed: db.",
        f"- {PROTOCOLS['db'].sentence()}",
    ]


def test_runs_that_have_not_finished_give_empty_cells(tmp_path):
    make_run(tmp_path / "run", env="CartPole-v1", state="running")
    assert "| ppo      |             † |" in command("stats", tmp_path, "--by-method").out
    assert table(report(tmp_path), "final-scores")[1] == ["CartPole-v1", "1 unfinished"]


def test_a_report_outside_atari_has_an_iqm_and_nothing_of_atari(runs):
    page = report(runs)
    assert [row[1][:5] for row in table(page, "iqm")[1:]] == ["0.375", "0.875"]
    for words in ("dqn_zoo", ">variant<", "clean", "random play", 'id="exploration"'):
        assert words not in page


@pytest.mark.parametrize(("values", "decimals"), [([0.5, 12.34], 1), ([99.96], 0), ([-0.0123], 4), ([0], 0), ([], 0)])
def test_the_largest_number_gets_three_digits(values, decimals):
    assert decimals_for(values) == decimals


def test_names_stay_text():
    awkward = TextTable(f"{AWKWARD}\n\\end", "", ["method"], [[AWKWARD], ["[a](b) &amp;"]])
    comment, *_, row, _, _, _ = latex(awkward).splitlines()
    assert comment.endswith(r"^ ^M\n\end")
    assert row.strip() == (
        r"{[}a]\_b \& 50\% \#1 \$x\textasciicircum{}2\$ \textbackslash{}input\{z\} \textasciitilde{}\textless{}"
        r"\textbar{}\textgreater{}\`{}\texttt{\char34}{*} -{}- $\beta$$\times$$\Gamma$ "
        r"\textasciicircum{}\textasciicircum{}M \\"
    )
    assert r"| [a\](b) \&amp;" in markdown(awkward)
    assert "XeLaTeX" in latex(awkward._replace(rows=[["迷宫"]]))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_the_latex_compiles(runs, tmp_path):
    tabular = command("stats", runs, "--latex", "--label", f"ppo={AWKWARD}", "--label", f"CartPole-v1={AWKWARD}").out
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{tabular}\\end{{document}}")
    result = run("pdflatex", "-halt-on-error", "-draftmode", "paper", cwd=tmp_path)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--latex", "--follow"], "cannot --follow"),
        (["--digits", "2"], "Add --by-method"),
        (["--latex", "--digits", "1e9"], "limit of 15"),
        (["--by-method", "--csv", "--digits", "2"], "unrounded"),
        (["--exploration", "--transpose"], "--transpose is only for"),
        (["--latex", "--order", "pppo"], "Did you mean ppo?"),
    ],
)
def test_bad_flags_are_named(runs, flags, cause):
    result = command("stats", runs, *flags)
    assert (result.status, cause in result.err) == (2, True), result.err
