"""A runner for tests of the matching library."""

import dataclasses
import json

from samegrain.matching.pipeline import SerialRunner


@dataclasses.dataclass
class RecordingRunner(SerialRunner):
    """Keeps the stages that it ran, and holds them to what a cluster needs: unique names and JSON params."""

    stages: list = dataclasses.field(default_factory=list)

    def run(self, stage):
        assert stage.name not in [earlier.name for earlier in self.stages]
        self.stages.append(stage)
        tasks = [dataclasses.replace(task, params=json.loads(json.dumps(task.params))) for task in stage.tasks]
        return super().run(dataclasses.replace(stage, tasks=tasks))
