"""Runs clang-tidy on the C++ and CUDA of a build: tidy.py CLANG_TIDY BUILD JOBS [FILE...]."""

import json
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def cuda_flags() -> list[str]:
    toolkit = Path(shutil.which("nvcc") or "nvcc").resolve().parents[1]
    return [
        "-xcuda",
        "--cuda-host-only",
        "--cuda-gpu-arch=sm_90",
        "-nocudalib",
        f"--cuda-path={toolkit}",
        "-Wno-unknown-cuda-version",
        "-isystem",
        f"{toolkit}/include/cccl",
    ]


def flags_of(entry: dict[str, str]) -> list[str]:
    """The flags that decide what the code means. Clang would refuse GCC's and nvcc's others."""
    words = shlex.split(entry["command"])
    kept = []
    for previous, word in zip(["", *words], words, strict=False):
        if previous == "-isystem":
            kept += [previous, word]
        elif word.startswith(("-D", "-I", "-m", "-std=")):
            kept.append(word)
    return kept + (cuda_flags() if entry["file"].endswith(".cu") else [])


def main(clang_tidy: str, build: str, jobs: str, *only: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    folders = [ROOT / name for name in only or ("src", "python", "tests", "examples", "benchmarks")]
    # A leaf file is compiled several times, and is checked as the last: the widest.
    sources = {
        entry["file"]: flags_of(entry)
        for entry in entries
        if any(Path(entry["file"]).is_relative_to(folder) for folder in folders)
    }
    if not only:  # a build may leave these out
        for source in ("src/core/cuda/absent.cpp", "tests/consumer/consumer.cpp"):
            sources.setdefault(str(ROOT / source), sources[str(ROOT / "src/core/call.cpp")])

    def is_clean(source: str) -> bool:
        done = subprocess.run(
            [clang_tidy, "--quiet", source, "--", *sources[source]], capture_output=True, text=True
        )
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(int(jobs)) as pool:
        clean = sum(pool.map(is_clean, sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return 0 if clean == len(sources) > 0 else 1


sys.exit(main(*sys.argv[1:]))
