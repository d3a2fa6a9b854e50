"""Ultralytics at its fastest on a CPU: OpenVINO with rectangular input; reads, detects, draws and saves.

usage: ultralytics_video.py WEIGHTS.pt VIDEO SCRATCH CONF
Saves the video under SCRATCH/out and prints frames a second last.
Export, loading and warm-up are left out of the time.
"""

import os
import shutil
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

from ultralytics import YOLO

weights, video, scratch, conf = sys.argv[1:]
exported = Path(scratch, Path(weights).stem + "_openvino_model")
if not exported.exists():
    YOLO(shutil.copy(weights, scratch)).export(format="openvino", dynamic=True)
model = YOLO(exported, task="detect")
warm_up = model(video, stream=True)
next(warm_up)
warm_up.close()
start = time.perf_counter()
results = model(video, stream=True, conf=float(conf), save=True, project=scratch, name="out", exist_ok=True)
frames = sum(1 for _ in results)
print(f"{frames / (time.perf_counter() - start):.1f}")
