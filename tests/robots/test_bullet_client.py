"""Tests of the PyBullet import, with a mock module in a subprocess."""

import subprocess
import sys
from pathlib import Path

CONCURRENT_IMPORT_SCRIPT = """
import os, threading, time
from brinkbot.robots.physics.bullet.client import require_pybullet

threads = [threading.Thread(target=require_pybullet) for _ in range(4)]
for thread in threads:
    thread.start()
    time.sleep(0.02)
for thread in threads:
    thread.join()
os.write(2, b"restored")
"""
FAILED_IMPORT_SCRIPT = """
import sys
from brinkbot.robots.physics.bullet.client import require_pybullet

sys.modules["pybullet"] = None
require_pybullet()
"""


def capture_stderr(script):
    """Run `script` with the working directory first on the module search path, and return its standard error."""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_concurrent_imports_suppress_banner_and_restore_stderr():
    Path("pybullet.py").write_text("import os, time\nos.write(2, b'banner')\ntime.sleep(0.3)\n")
    assert capture_stderr(CONCURRENT_IMPORT_SCRIPT) == "restored"


def test_missing_pybullet_error_gives_instructions_for_each_platform():
    stderr = capture_stderr(FAILED_IMPORT_SCRIPT)
    assert "PyBullet isn't installed. On Linux it is a dependency, so reinstall brinkbot" in stderr
    assert "On other systems it is an extra" in stderr
