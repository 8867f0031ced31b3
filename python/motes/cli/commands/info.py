"""Shows the instruction set, threads and GPUs in use, and why a GPU is not."""

import json
from argparse import ArgumentParser, Namespace

import motes

EXAMPLE = "motes info --json"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> int:
    devices, why_no_gpu = motes.devices(), motes.why_no_gpu()
    facts = {
        "version": motes.__version__,
        "instruction_set": motes.instruction_set(),
        "threads": motes.get_threads(),
    }
    if arguments.json:
        print(json.dumps({**facts, "devices": devices, "why_no_gpu": why_no_gpu}))
        return 0
    gpus = ", ".join(devices[1:]) or f"none: {why_no_gpu}"
    for name, value in {**facts, "GPUs": gpus}.items():
        print(f"{name.replace('_', ' '):<17}{value}")
    return 0
