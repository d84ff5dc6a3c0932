"""GIF and MP4 encoding of RGB frames."""

import contextlib
import io
import itertools
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import imageio.v2 as imageio
import imageio_ffmpeg
import numpy as np

FRAMES_PER_SECOND = 10  # One per control step, at real speed.


def encode_gif(frames: Iterator[np.ndarray]) -> bytes:
    """Return a looping GIF of `frames`."""
    buffer = io.BytesIO()
    with imageio.get_writer(buffer, format=".gif", duration=1000 / FRAMES_PER_SECOND, loop=0) as writer:
        for frame in frames:
            writer.append_data(frame)
    return buffer.getvalue()


def encode_mp4(frames: Iterator[np.ndarray]) -> bytes:
    """Return an MP4 of `frames`. Raise `OSError` if ffmpeg fails, which imageio's writer would not detect."""
    first_frame = next(frames)
    height, width, _ = first_frame.shape
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "video.mp4")  # The muxer needs a seekable output.
        command = [
            imageio_ffmpeg.get_ffmpeg_exe(),
            *("-v", "error", "-xerror"),
            *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", str(FRAMES_PER_SECOND)),
            *("-i", "-", "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", str(output_path)),
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdin is not None
            try:
                with contextlib.suppress(BrokenPipeError):  # The exit status reports the failure.
                    process.stdin.writelines(frame.tobytes() for frame in itertools.chain([first_frame], frames))
            finally:
                error_output = process.communicate()[1].decode(errors="replace").strip()
        if process.returncode:
            raise OSError(f"ffmpeg exited with status {process.returncode}. {error_output}".strip())
        return output_path.read_bytes()


ENCODERS = {".gif": encode_gif, ".mp4": encode_mp4}
