"""Prints the objects in each frame of a video.

usage: detect_video.py VIDEO HOST:PORT
Needs: pip install 'tritonclient[grpc]' opencv-python
"""

import sys

import cv2
import numpy as np
import tritonclient.grpc as triton  # type: ignore[import-untyped]

video, client = cv2.VideoCapture(sys.argv[1]), triton.InferenceServerClient(sys.argv[2])
if not video.isOpened():
    sys.exit(f"cannot read {sys.argv[1]}")
number = 0
while video.grab():
    jpeg = cv2.imencode(".jpg", video.retrieve()[1])[1].tobytes()
    file = triton.InferInput("FILE", [1], "BYTES")
    file.set_data_from_numpy(np.array([jpeg], dtype=object))
    reply = client.infer("yolov11_image", [file])
    for label, box in zip(reply.as_numpy("LABELS"), reply.as_numpy("BOXES"), strict=True):
        print(number, label.decode(), f"{box[4]:.2f}", box[:4].round())
    number += 1
