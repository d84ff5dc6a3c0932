"""Run every speed benchmark in a separate process."""

import subprocess
import sys
from pathlib import Path

for name in ("adaptation", "evolution", "environments", "swarms", "objects", "automode", "commands", "scaling"):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
