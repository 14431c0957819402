import json

import cv2
import numpy as np
import pytest

from posefab.model_zoo.people import resized
from posefab.model_zoo.swimmers import Clip

ARMS = {"LWrist": 11, "LShoulder": 9, "Neck": 12, "RShoulder": 8, "RWrist": 6}


@pytest.fixture(scope="session")
def coco_file(tmp_path_factory):
    """Ten rendered pictures, labelled with a skeleton of five joints."""
    folder = tmp_path_factory.mktemp("coco")
    (folder / "images").mkdir()
    images, annotations = [], []
    clip = Clip(10)
    for i in range(10):
        # With one arm ahead and the other high in the air, both can be seen.
        moment = clip.key_frames["right_recovery"][0] + i / 50
        frame, joints = clip.frame(moment), clip.joints(moment)
        cv2.imwrite(str(folder / "images" / f"{i}.png"), resized(frame, 360, 288)[..., ::-1])
        rows = np.column_stack([(joints[list(ARMS.values())] + 0.5) / 2 - 0.5, [2] * len(ARMS)])
        images.append({"id": i, "file_name": f"{i}.png"})
        annotations.append({"id": i, "image_id": i, "keypoints": rows.flatten().tolist()})
    categories = [{"id": 1, "keypoints": list(ARMS)}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "arms.json").write_text(json.dumps(document))
    return folder / "arms.json"
