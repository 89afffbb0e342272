from samegrain.er_coordinator.datasets.settings import DatasetSettings
from samegrain.er_coordinator.jobs.settings import JobSettings


class Settings(JobSettings, DatasetSettings, defer_build=True):
    """Those of `samegrain serve coordinator`."""
