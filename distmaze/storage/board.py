"""Writing TensorBoard's event files."""

import io
import math
import sys
import time
from collections.abc import Mapping
from typing import Any

from PIL.Image import Image

from distmaze.storage.folder import Folder

# Where PyTorch is installed tensorboardX imports it, for a type hint, which takes longer than a default run.
sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
try:
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData, SessionStartInfo
    from tensorboardX.proto.summary_pb2 import Summary, SummaryMetadata
finally:
    if sys.modules["torch"] is None:
        del sys.modules["torch"]

TAGS = {
    "exact_reward": "reward/exact",
    "sampled_reward": "reward/sampled",
    "score": "reward/score",
    "rms_error": "prediction/rms_error",
    "policy_loss": "loss/policy",
    "value_loss": "loss/value",
    "entropy": "loss/entropy",
    "exploration": "exploration/level",
    "gradient_norm": "server/gradient_norm",
    "staleness": "server/staleness",
    "steps_per_second": "speed/steps_per_second",
    "workers": "speed/workers",
    "final_score": "result/score",
    "steps_to_criterion": "result/steps_to_criterion",
}


class Board:
    """One TensorBoard run.

    It writes in the caller's thread. SummaryWriter's own thread would hide a full disk, and then block for ever.
    """

    def __init__(self, folder: Folder, inner: str = "", first_step: int = 0) -> None:
        """Start a file in the subfolder `inner`. TensorBoard drops what older files hold from `first_step` on."""
        place = folder.path / inner
        suffix = f".{time.time_ns()}"
        place.mkdir(parents=True, exist_ok=True)
        # An absolute path, as tensorboardX takes "s3:" or "gs:" at the start for a cloud address.
        self._writer = EventsWriter(str(place.resolve() / "events"), suffix)
        folder.adopt(path.relative_to(folder.path).as_posix() for path in place.glob(f"events.*{suffix}"))
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))

    def add_row(self, row: Mapping[str, float]) -> None:
        """Add a point to each curve of `TAGS` that the row has a value for, at the row's `steps`."""
        values = [
            {"tag": tag, "simple_value": row[key]}
            for key, tag in TAGS.items()
            if not math.isnan(row.get(key, math.nan))
        ]
        self._write(int(row["steps"]), summary=Summary(value=values))

    def add_hyperparameters(self, name: str, values: Mapping[str, str | float | bool]) -> None:
        """Give the run a row in the HParams view. TensorBoard takes that view's columns from all the runs."""
        session = SessionStartInfo(group_name=name)
        for key, value in values.items():
            if isinstance(value, bool | str):
                session.hparams[key].string_value = str(value)
            else:
                session.hparams[key].number_value = value
        content = HParamsPluginData(session_start_info=session, version=0).SerializeToString()
        metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="hparams", content=content))
        self._write(0, summary=Summary(value=[Summary.Value(tag="_hparams_/session_start_info", metadata=metadata)]))

    def add_picture(self, tag: str, step: int, picture: Image) -> None:
        """Add an image under this tag."""
        png = io.BytesIO()
        picture.save(png, "PNG", compress_level=3)
        image = Summary.Image(height=picture.height, width=picture.width, encoded_image_string=png.getvalue())
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def flush(self) -> None:
        """Make what has been added visible to TensorBoard."""
        self._writer.flush()

    def close(self) -> None:
        """Flush and close the file."""
        self._writer.close()
