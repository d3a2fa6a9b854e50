#!/bin/sh
# usage: detect.sh PHOTO [HOST:PORT]
curl --silent --show-error --fail-with-body --data-binary "@$1" \
  -H 'Inference-Header-Content-Length: 0' -H 'Accept: application/json' \
  "http://${2:-localhost:8000}/v2/models/yolov11_image/infer"
