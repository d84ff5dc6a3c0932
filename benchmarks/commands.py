"""Benchmark the wall time of commands, from process start to exit."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import measure_seconds

ADAPTATION_COMMAND = "run demo --set epochs=1 --set replicates=2"
EVOLUTION_COMMAND = "run buffet-quick --set task=xor --set generations=1 --set founders=100 --set replicates=2"
USER_TASK_COMMAND = f"{ADAPTATION_COMMAND} --set task=phototaxis.py:PHOTOTAXIS"


def time_command(label: str, command: str, directory: Path) -> None:
    """Print `label` and the wall time of `command`. `directory` is the working and numba cache directory."""
    directory.mkdir(exist_ok=True)
    arguments = [sys.executable, "-m", "brinkbot", *command.split()]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory)}
    elapsed = measure_seconds(
        lambda: subprocess.run(arguments, check=True, cwd=directory, env=environment, capture_output=True)
    )
    print(f"{label}: {elapsed:.1f} s", flush=True)


def main(root: Path) -> None:
    for name, command in (("evolution", EVOLUTION_COMMAND), ("adaptation", ADAPTATION_COMMAND)):
        for workers in (2, 1):
            label = f"Minimal {name}, {workers} worker(s), cold cache"
            time_command(label, f"{command} --workers {workers}", root / f"{name}-{workers}")
    directory = root / "adaptation-1"
    time_command("Minimal adaptation, warm cache", f"{ADAPTATION_COMMAND} --workers 1 --out warm", directory)
    time_command("Import", "list", directory)
    task_path = Path(shutil.copy(Path(__file__).parents[1] / "examples/phototaxis.py", directory))
    time_command("User-defined task, first run", f"{USER_TASK_COMMAND} --out first", directory)
    time_command("User-defined task, second run", f"{USER_TASK_COMMAND} --out again", directory)
    task_path.write_text(task_path.read_text().replace("/ 8, 0.0", "/ 4, 0.0"))
    time_command("User-defined task, after an edit", f"{USER_TASK_COMMAND} --out edited", directory)
    time_command("Demo study", "run demo --out demo", directory)
    time_command("Demo report, first run", "report demo", directory)
    time_command("Demo report, second run", "report demo", directory)
    time_command("Video of 10 s", "watch demo --video demo.mp4", directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
