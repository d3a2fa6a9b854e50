"""usage: dist.py ENV ARCHIVE

Packs bin/ with the programs and libraries that it needs from the conda environment ENV.
They keep their places relative to each other, by which they find one another.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = ["neso", "yoloclient"]
ALIASES = ["tritonserver", "perf_analyzer"]
# What is run or loaded by name, and so is unknown to the linker.
UNLINKED = [
    "bin/ffmpeg",
    "bin/ffplay",
    "bin/ffprobe",
    "lib/libonnxruntime.so*",
    "lib/libopenvino_c.so*",
    "lib/libopenvino_ir_frontend.so*",
    "lib/libopenvino_onnx_frontend.so*",
    "lib/libtbbbind*",
    "lib/libtbbmalloc.so*",
    "lib/libSDL3.so*",
    "lib/openvino-*/*_cpu_plugin.so",
    "lib/openvino-*/*_npu_plugin.so",
]


def linked(files: list[Path], env: Path) -> set[Path]:
    """Returns the libraries from env that the files need, directly or not."""
    listing = subprocess.run(["ldd", *files], check=True, capture_output=True, text=True).stdout
    paths = (Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", listing))
    return {path for path in paths if path.is_relative_to(env)}


def notice(files: set[Path], env: Path, root: Path) -> None:
    """Lists the packages that the files come from, and copies their licences."""
    names = {str(file.relative_to(env)) for file in files}
    lines = ["The libraries and ffmpeg come unchanged from these conda-forge packages, whose recipes name their sources.\n"]
    for record in sorted(env.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if names.intersection(package["files"]):
            lines.append(f"{package['name']} {package['version']} {package['build']}: {package['license']}")
            texts = Path(package["extracted_package_dir"], "info", "licenses")
            if texts.is_dir():
                shutil.copytree(texts, root / "licenses" / package["name"])
    (root / "THIRD_PARTY.txt").write_text("\n".join(lines) + "\n")


def assemble(env: Path, root: Path) -> None:
    programs = [Path("bin", name) for name in PROGRAMS]
    files = {file.resolve() for pattern in UNLINKED for file in env.glob(pattern)}
    files |= linked([*programs, *files], env)
    for file in files:
        target = root / file.relative_to(env)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    for link in env.glob("lib/**/*.so*"):  # a library is asked for by any of its names
        if link.is_symlink() and link.resolve() in files:
            (root / link.relative_to(env)).symlink_to(os.path.relpath(link.resolve(), link.parent))
    for program in programs:
        shutil.copy(program, root / program)
        subprocess.run(["patchelf", "--set-rpath", "$ORIGIN/../lib", root / program], check=True)
    for alias in ALIASES:
        (root / "bin" / alias).symlink_to("neso")
    notice(files, env, root)
    shutil.copytree("docs", root / "docs")
    for name in ["LICENSE", "README.md"]:
        shutil.copy(name, root)


def main() -> None:
    env, archive = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        root, packed = Path(scratch, archive.name.removesuffix(".tar.gz")), Path(scratch, archive.name)
        assemble(env, root)
        subprocess.run(
            ["tar", "--create", "--gzip", "--owner=0", "--group=0", "-f", packed, "-C", scratch, root.name], check=True
        )
        packed.replace(archive)
    print(f"{archive}: {archive.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
