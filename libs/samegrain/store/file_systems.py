"""Keeps SQLite off network file systems. Its write-ahead log needs memory that all its users share."""

from pathlib import Path

import psutil

from samegrain.errors import WrongState

NETWORKED = frozenset(
    {
        *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "afs", "ceph", "lustre", "gpfs", "beegfs"),
        *("gfs2", "ocfs2", "glusterfs", "ceph-fuse", "sshfs", "s3fs", "gcsfuse", "juicefs", "rclone"),
    }
)


def require_local(path: Path) -> None:
    real = path.resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}  # the last on top
    kind = next((kinds[folder] for folder in (real, *real.parents) if folder in kinds), "")
    if kind.removeprefix("fuse.") in NETWORKED:
        raise WrongState(
            f"{path} is on a network file system ({kind}), where SQLite can lose writes and IDs can repeat: "
            "move it to a local disk and set SAMEGRAIN_HOME, or use a cluster",
            "NETWORK_FILE_SYSTEM",
        )
