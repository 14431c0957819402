"""MediaPipe's full pose model on each picture of an .npz: PICTURES.npz RESULTS.npz."""

import sys
import time

import numpy as np
from mediapipe.python.solutions import pose


def main(source: str, results: str) -> None:
    names = [landmark.name.lower() for landmark in pose.PoseLandmark]
    pictures = list(np.load(source).values())
    joints = np.full((len(pictures), len(names), 2), np.nan)
    with pose.Pose(static_image_mode=True, model_complexity=1) as model:
        model.process(pictures[0])
        start = np.array([time.perf_counter(), time.process_time()])
        found = [model.process(picture).pose_landmarks for picture in pictures]
        clock, processor = np.array([time.perf_counter(), time.process_time()]) - start
    for row, person, picture in zip(joints, found, pictures, strict=True):
        if person:
            row[:] = np.array([(p.x, p.y) for p in person.landmark]) * picture.shape[1::-1] - 0.5
    np.savez(results, names=names, joints=joints, clock=clock, processor=processor)


if __name__ == "__main__":
    main(*sys.argv[1:])
