"""Start states: a moment of a kept episode, at which every game of a run or an evaluation then begins."""

import contextlib
from typing import NamedTuple, Self

from ppo_db.config.addresses import Address
from ppo_db.config.environment import atari_options
from ppo_db.config.run_config import Config
from ppo_db.config.variants import game_name
from ppo_db.errors import UsageError
from ppo_db.storage.archive import DamagedArchive, read_archive, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.kept_episodes import BEST, KeptEpisode, find_episode, usual_spelling
from ppo_db_envs import AtariEnv, AtariOptions, UnusableEnv
from ppo_db_envs.atari.games import Game
from ppo_db_envs.atari.replaying import Replayed, replay
from ppo_db_envs.atari.tapes import Snapshot, Tape


class StartState(NamedTuple):
    address: str  # RUN:EPISODE@STEP with the episode's number, since `best` may soon be another game
    snapshot: Snapshot

    def write(self, folder: RunFolder) -> None:
        """Gives a run its own copy, so that it can be resumed whatever becomes of the episode."""
        write_archive(folder.start, self._asdict(), compress=True)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        try:
            return cls(**read_archive(folder.start))
        except DamagedArchive as damage:
            raise UsageError(f"{damage} The run's games start from it. Restore it from a copy of the run.") from damage


def find_start(config: Config, address: str) -> StartState:
    """Plays a kept episode again, and takes its state at the step that `address` names, as `config`'s env sees it."""
    if config.env_kind != "atari":
        raise UsageError(f"only Atari games can start from a stored state, not {config.env}. Leave --start-from out.")
    run, name, typed_step = Address.of(address)
    if name is None:
        raise UsageError(f"--start-from cannot be {address!r}. Give RUN:EPISODE@STEP, such as runs/first:best@120.")
    episode = find_episode(run, name)
    step = _step_of(episode, name, typed_step)
    require_same_game(config, episode.tape, address)
    played = replay_checked(episode.tape, step, atari_options(config))
    if cause := why_unfaithful(episode.tape, played):
        raise UsageError(f"{address} cannot be a start, since {cause} Choose an episode of another run.")
    if played.snapshot is None:
        raise UsageError(f"the game is over at {address}. Give an earlier step.")
    return StartState(f"{run.rstrip('/')}:{episode.number}@{step}", played.snapshot)


def replay_checked(tape: Tape, snapshot_at: int | None = None, view: AtariOptions | None = None) -> Replayed:
    try:
        return replay(tape, snapshot_at, view)
    except UnusableEnv as error:
        raise UsageError(str(error)) from error


def why_unfaithful(tape: Tape, played: Replayed) -> str:
    """Says how a replay differed from the game that was recorded, or returns "" if it did not."""
    likely = "A wrapper may have changed the console's state."
    if played.score != tape.score:
        return f"its replay scores {played.score:,g}, and not the recorded {tape.score:,g}. {likely}"
    is_same = played.last_frame == tape.last_frame or None in (played.last_frame, tape.last_frame)
    return "" if is_same else f"its replay ends on another frame. {likely}"


def _step_of(episode: KeptEpisode, name: str, typed: int | None) -> int:
    """Without a step, a name such as room-4 stands for the moment at which the episode entered that room.

    `best` stands for the episode's end, if the game goes on there, as it does after most routes.
    """
    moments = {milestone.name: milestone.step for milestone in episode.milestones}
    moments |= {} if episode.has_ended else {BEST: episode.steps}
    step = moments.get(usual_spelling(name)) if typed is None else typed
    if step is None:
        raise UsageError(f"--start-from needs a step of the episode {name}, from 0 to {episode.steps:,}. Add @STEP.")
    if step > episode.steps:
        raise UsageError(f"step {step:,} is past the end of the episode {name}. Give 0 to {episode.steps:,}.")
    return step


def require_same_game(config: Config, tape: Tape, address: str) -> None:
    theirs = Game(tape.rom)
    if theirs.env_id != config.env:
        raise UsageError(
            f"{address} is a state of {theirs.name}, not of {game_name(config.env)}. "
            f"Play that game, as with --env {theirs.name}."
        )
    switches = [_switches(tape.rom, options) for options in (AtariOptions(**tape.options), atari_options(config))]
    for name, stored in switches[0].items():
        if stored != switches[1][name]:
            raise UsageError(
                f"{address} was played with {name} {stored}, not {switches[1][name]}. Train with --{name} {stored}, "
                "or choose another episode."
            )


def _switches(rom: str, options: AtariOptions) -> dict[str, int]:
    """Asks the console, since a game's usual mode has a number too."""
    with contextlib.closing(AtariEnv(rom, options)) as env:
        state = env.ale.cloneState()
    return {"mode": state.getCurrentMode(), "difficulty": state.getDifficulty()}
