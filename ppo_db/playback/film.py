"""Draws the pictures of a video: the game beside what the agent sees, above a chart of the bonus over time."""

from collections.abc import Iterator

import cv2
import numpy as np

from ppo_db.analysis.text import number
from ppo_db.playback.pixels import levels_of, rgb_bytes, shared_levels
from ppo_db.playback.recording import Recording
from ppo_db_envs.spec import ObservationSpec

WIDTH, HEIGHT = 708, 520
_MARGIN, _PANEL_TOP, _PANEL = 12, 28, 336
_CHART_TOP, _CHART_HEIGHT, _CHART_LEFT = 400, 104, 72
_BACKGROUND, _TEXT, _DIM, _ACCENT = (24, 26, 30), (230, 230, 230), (92, 98, 108), (86, 180, 233)


def pictures(recording: Recording) -> Iterator[np.ndarray]:
    """Yields one picture for each step. If the agent has no bonus, the chart shows its score."""
    scores = np.cumsum([0.0, *recording.rewards[:-1]])
    name, series = ("bonus", np.array(recording.bonuses)) if recording.bonuses else ("score", scores)
    xs = np.linspace(_CHART_LEFT, WIDTH - _MARGIN, len(series))
    ys = _CHART_TOP + _CHART_HEIGHT * (series.max() - series) / (np.ptp(series) or 1)
    points = np.stack([xs, ys], axis=1).round().astype(np.int32)

    backdrop = np.full((HEIGHT, WIDTH, 3), _BACKGROUND, np.uint8)
    agent_left = 2 * _MARGIN + _PANEL if recording.screens else _MARGIN
    if recording.screens:
        _write(backdrop, "game", _MARGIN, _PANEL_TOP - 9)
    _write(backdrop, "what the agent sees", agent_left, _PANEL_TOP - 9)
    _write(backdrop, number(series.max()), _MARGIN, _CHART_TOP + 10, 0.4)
    _write(backdrop, number(series.min()), _MARGIN, _CHART_TOP + _CHART_HEIGHT, 0.4)
    cv2.polylines(backdrop, [points], False, _DIM, 1, cv2.LINE_AA)

    for step, view in enumerate(_agents_views(recording.frames, recording.spec)):
        picture = backdrop.copy()
        if (screen := recording.screen(step)) is not None:
            _paste(picture, screen, _MARGIN)
        _paste(picture, view, agent_left)
        cv2.polylines(picture, [points[: step + 1]], False, _ACCENT, 1, cv2.LINE_AA)
        cv2.circle(picture, points[step].tolist(), 4, _TEXT, -1, cv2.LINE_AA)
        _write(picture, f"{name} {number(series[step])}", _MARGIN, _CHART_TOP - 12, colour=_ACCENT)
        counters = f"step {step}    score {number(scores[step])}"
        if step == len(scores) - 1 and recording.rewards[-1]:  # No picture follows the last action.
            counters += f", then {number(sum(recording.rewards))}"
        _write(picture, counters, 2 * _MARGIN + _PANEL, _CHART_TOP - 12)
        yield picture


def _agents_views(frames: list[np.ndarray], spec: ObservationSpec) -> Iterator[np.ndarray]:
    if spec.has_images:
        levels = shared_levels(levels_of(_image_in(frame, spec)) for frame in frames)
        return (rgb_bytes(_image_in(frame, spec), levels) for frame in frames)
    largest = np.abs(frames).max(axis=0)
    return (_bars(frame, largest) for frame in frames)


def _image_in(frame: np.ndarray, spec: ObservationSpec) -> np.ndarray:
    """Returns an observation's first image as [H, W, C]. If that is a stack of frames, it returns the newest."""
    if spec.is_image:
        return frame
    image = spec.images_in_vector[0]
    stack = frame[image.start : image.start + image.size].reshape(image.before, image.height, image.width, image.after)
    has_colours_first = (image.before, image.after) == (3, 1)
    return np.moveaxis(stack[..., 0], 0, -1) if has_colours_first else stack[-1]


def _bars(vector: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Draws a vector as bars, each scaled by the `largest` magnitude that its element has in the episode."""
    heights = (vector / np.where(largest, largest, 1))[:_PANEL]
    image = np.zeros((_PANEL, _PANEL, 3), np.uint8)
    middle, width = _PANEL // 2, _PANEL // len(heights)
    for index, height in enumerate(heights):
        corner = index * width + width * 3 // 4, round(middle * (1 - 0.95 * float(height)))
        cv2.rectangle(image, (index * width + width // 4, middle), corner, _ACCENT, -1)
    cv2.line(image, (0, middle), (_PANEL, middle), _DIM)
    return image


def _paste(picture: np.ndarray, image: np.ndarray, left: int) -> None:
    scale = _PANEL / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    fitted = cv2.resize(image, (width, height), interpolation=cv2.INTER_NEAREST if scale > 1 else cv2.INTER_AREA)
    picture[_PANEL_TOP : _PANEL_TOP + height, left : left + width] = fitted


def _write(picture: np.ndarray, text: str, x: int, y: int, size: float = 0.5, colour: tuple = _TEXT) -> None:
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)
