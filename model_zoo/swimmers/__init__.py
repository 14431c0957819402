"""Rendered front-crawl swimmers in a swimming channel, with exact joints, key frames and kicks."""

from posefab.model_zoo.swimmers.clip import FPS, KEY_ANGLES, Clip, still
from posefab.model_zoo.swimmers.files import write_coco, write_key_frames, write_stills, write_video

__all__ = [
    "FPS",
    "KEY_ANGLES",
    "Clip",
    "still",
    "write_coco",
    "write_key_frames",
    "write_stills",
    "write_video",
]
