"""Runs every benchmark, each in a process of its own: `make bench`."""

import subprocess
import sys

if sys.platform != "linux":
    sys.exit("The benchmarks read /proc, so they need Linux.")
for name in (
    "terminals",
    "focus",
    "inbox",
    "commands",
    "clones",
    "sandbox",
    "busy_files",
    "review",
    "merges",
    "batches",
    "agents",
    "failures",
    "attempts",
    "transcripts",
    "pull_requests",
):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
