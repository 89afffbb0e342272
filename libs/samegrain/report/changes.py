"""What a write did to a dataset, in words."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samegrain.proto.v1.datasets_pb2 import DatasetChange

_COUNTS = {
    "Records": ("added", "updated", "unchanged", "deleted", "moved"),
    "Entities": ("created", "merged", "split", "removed", "restored"),
}


def change_sentences(dataset: str, change: "DatasetChange", dry_run: bool = False) -> str:
    sentences = [f"Dry run: {dataset} is as it was." if dry_run else f"{dataset} is at version {change.version}."]
    return " ".join([*sentences, *change_counts(change, dry_run)])


def change_counts(change: "DatasetChange", dry_run: bool = False) -> list[str]:
    sentences = []
    for subject, names in _COUNTS.items():
        counts = [f"{getattr(change, name):,} {name}" for name in names if getattr(change, name)]
        sentences += [f"{subject}{' that would be' * dry_run}: {', '.join(counts)}."] if counts else []
    if change.suppressed:
        sentences.append(f"Left out, since they were erased: {change.suppressed:,}. --with-erased loads them again.")
    if change.retrained:
        sentences.append(f"The model {'would be' if dry_run else 'was'} learned from all the records.")
    return sentences
