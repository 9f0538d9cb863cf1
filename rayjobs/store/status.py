"""What a store holds and how its nights went, for people and for monitors. Counts only, never ids."""

from typing import Any

from rayjobs.store.versions import Store


def status(path: str) -> dict[str, Any]:
    store = Store(path)
    head = store.published()
    contents, record = head.contents, head.record
    return {
        "store": store.root,
        "format_version": head.format_version,
        "version": record.version,
        "published_at": record.model_dump(mode="json")["time"],
        "unpublished": store.exams.has(record.version + 1),
        "women": contents.women,
        "exams": contents.exams,
        "buckets": len(contents.buckets),
        "deliveries": len(contents.deliveries),
        "forgotten": len(head.lineage.forgotten.digests),
        "model_id": contents.model_id,
        "kind": contents.kind,
        "settings": contents.settings,
        "kept_versions": [*sorted(head.lineage.kept), record.version],
        "nights": store.records(head),
    }
