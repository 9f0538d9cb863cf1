"""Undoing a night, and keeping a store small."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from cervical.data.people import inactive_ids
from rayjobs.ray.runtime import Runtime
from rayjobs.store import manifest as stored
from rayjobs.store.change import Change, changing
from rayjobs.store.compaction import compact
from rayjobs.store.manifest import Archive, Contents, DamageError, Manifest
from rayjobs.store.parts import Reader
from rayjobs.store.verify import damage_in
from rayjobs.store.versions import AREAS, RECORDS, Store
from registry_io import files
from registry_io.errors import InputError

log = logging.getLogger(__name__)

# Delta Lake stops a slow writer by finding its version taken, so the latest commits always stay.
_COMMITS_ALWAYS_KEPT = 10


class RollbackSummary(BaseModel):
    store: str
    version: int
    restored: int | None
    deliveries_undone: list[str]
    people_file_undone: bool
    returned_women: int  # who had died or left, and are in the programme again
    model_id: str
    women: int
    exams: int


class PruneSummary(BaseModel):
    store: str
    version: int
    oldest_version: int
    versions_dropped: int
    files_removed: int


def rollback(path: str, to: int | None = None) -> RollbackSummary:
    """Make a new version with the exams, scores and settings of `to`, or of before the latest night."""
    store = Store(path)
    with changing(store) as change:
        head = change.existing()
        # Running an interrupted rollback again finishes it, and must not undo one more night.
        if change.finished_last and head.record.action == "rollback" and to in (None, head.record.restored):
            undone = store.published(head.record.version - 1).contents
            returned = _returned_women(store.root, undone, head.contents)
        else:
            undone, to = head.contents, head.contents.before if to is None else to
            restored = _restorable(store, to)
            returned = _returned_women(store.root, undone, restored)
            facts = {"restored": to, "warnings": tuple(_rollback_warnings(undone, restored, returned))}
            record = change.record("rollback", restored, f"store rollback --to {to}").model_copy(update=facts)
            head = change.commit(record, restored, change.lineage())
    for warning in head.record.warnings:
        log.warning("%s", warning)
    return RollbackSummary(
        store=store.root,
        version=head.record.version,
        restored=head.record.restored,
        deliveries_undone=[item.id for item in undone.deliveries if item not in head.contents.deliveries],
        people_file_undone=undone.people_digest != head.contents.people_digest,
        returned_women=returned,
        model_id=head.record.model_id,
        women=head.record.women,
        exams=head.record.exams,
    )


def _restorable(store: Store, version: int | None) -> Contents:
    if version is None:
        raise InputError("The store holds only its first load. To undo that, start a new store.")
    contents = store.published(version).contents
    for fault in damage_in(contents.files, store.root):
        raise DamageError(fault.fault, f"Version {version} needs it, and so cannot be restored without it.")
    store.model(contents.model_id)
    return contents


def _returned_women(root: str, undone: Contents, restored: Contents) -> int:
    def inactive(contents: Contents, other: Contents) -> pa.ChunkedArray:
        shared = {bucket.people.path for bucket in other.buckets if bucket.people}
        chunks = []
        for file in (bucket.people for bucket in contents.buckets):
            if file and file.path not in shared:
                with suppress(DamageError):  # damage in the latest version is a reason to roll back
                    chunks += inactive_ids(Reader(root).people(file)).chunks
        return pa.chunked_array(chunks, pa.string())

    still = pc.is_in(inactive(undone, restored), value_set=inactive(restored, undone))
    return still.combine_chunks().false_count


def _rollback_warnings(undone: Contents, restored: Contents, returned: int) -> Iterator[str]:
    if returned:
        yield (
            "The rollback undid a people file: women who had died or left the programme are active again, "
            "and may be invited. Give the people file to `mnnray score` again before exporting invitations."
        )
    elif undone.people_digest != restored.people_digest:
        yield "The rollback undid a people file. Give it to `mnnray score` again, if it was sound."
    if restored.has_outdated_recall:
        yield (
            "The restored scores follow an earlier release's recall rules until the next night. "
            "`mnnray store export --due-before` applies the present ones."
        )


def prune(path: str, keep_days: float, runtime: Runtime) -> PruneSummary:
    """Compact the exams, and drop the versions that were replaced more than `keep_days` ago."""
    store = Store(path)
    with changing(store, runtime) as change:
        base = change.existing()
        buckets = compact(base.contents.buckets, change.writer, runtime)
        contents, lineage = base.contents.model_copy(update={"buckets": tuple(buckets)}), change.lineage()
        now = stored.now()
        kept = {
            version: entry
            for version, entry in lineage.kept.items()
            if (now - entry.replaced) / timedelta(days=1) < keep_days
        }
        records, written = change.write("records", RECORDS.dump_json(store.records(base)))
        archive = Archive(path=records, through=change.version - 1, checksum=written)
        earlier = needed_by(map(store.read_manifest, kept.values()))
        lineage = lineage.model_copy(update={"kept": kept, "archive": archive})
        head = change.commit(
            change.record("prune", contents, f"store prune --keep-days {keep_days}"), contents, lineage
        )
    removed = sweep(change, head, earlier)
    oldest = min(kept, default=change.version)
    for table in (store.exams, store.scores):
        table.drop_log_before(min(oldest, change.version - _COMMITS_ALWAYS_KEPT))
    return PruneSummary(
        store=store.root,
        version=change.version,
        oldest_version=oldest,
        versions_dropped=len(base.lineage.kept) + 1 - len(kept),
        files_removed=removed,
    )


def needed_by(manifests: Iterable[Manifest]) -> set[str]:
    return {path for manifest in manifests for path in manifest.paths()}


def sweep(change: Change, head: Manifest, earlier: set[str]) -> int:
    """After a commit, remove and count the files that neither `head` nor the `earlier` versions need.

    A run that is still at work names its files after a later version, or has lost its race already.
    """
    store, lineage = change.store, head.lineage
    needed = (
        earlier | head.paths() | {change.manifest_path, *(kept.manifest for kept in lineage.kept.values())}
    )
    needed |= {lineage.archive.path} if lineage.archive else set()
    folders = {path.rpartition("/")[0] for path in needed}
    removed = 0
    for area in AREAS:
        for folder in [f"{area}/{run}" for run, at in store.runs(area).items() if at <= change.version]:
            unneeded = {f"{folder}/{name}" for name in files.names_in(store.path(folder))} - needed
            removed += len(unneeded)
            if folder in folders:
                for path in map(store.path, unneeded):  # a killed task leaves its draft in a folder
                    (files.remove_folder if files.is_folder(path) else files.remove_file)(path)
            else:
                with suppress(FileNotFoundError):
                    files.remove_folder(store.path(folder))
    for table in (store.exams, store.scores):
        for path in table.foreign_files():
            files.remove_file(path)
            removed += 1
    return removed
