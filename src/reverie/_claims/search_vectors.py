"""Gives a message one more vector for each of its claims, so that a question finds what was said in passing."""

from collections.abc import Collection

import numpy as np

from reverie._models.embedder.protocol import Embedder, embed_documents, windows_of
from reverie._runtime import Runtime
from reverie._store import claims, records
from reverie._store.backend import DatasetRow, Vector
from reverie._store.records import UNRESTRICTED
from reverie._types.claims import Topic
from reverie._write.prepare import text_to_embed

#: A claim is embedded under its topic, as a question would put it: "my greyhound" does not say "pet".
_HEADINGS: dict[Topic, str] = {
    "identity": "who I am",
    "home": "where I live",
    "work": "my job",
    "project": "our project",
    "study": "my studies",
    "people": "my family and friends",
    "pets": "my pet",
    "safety": "my allergy or medical condition",
    "health": "my health",
    "diet": "my diet",
    "money": "what I pay",
    "transport": "my car or vehicle",
    "things": "what I own",
    "hobbies": "my hobby",
    "tastes": "what I like",
    "plans": "my plan",
    "instruction": "how to answer me",
}


def claim_vectors(
    runtime: Runtime, embedder: Embedder, dataset: DatasetRow, seqs: Collection[int]
) -> dict[int, tuple[int, Vector]]:
    """Return, for each message among `seqs`, how many vectors its own text has, and the vectors of its claims."""
    with runtime.store.read() as tx:
        found = [claim for claim in claims.of_records(tx, dataset, seqs).values() if claim.kind == "message"]
        messages = {
            one.seq: one.record for one in records.with_seqs(tx, dataset, UNRESTRICTED, {one.seq for one in found})
        }
    parts = ((messages[claim.seq].speaker, _HEADINGS[claim.topic], claim.text) for claim in found)
    vectors = embed_documents(embedder, [": ".join(filter(None, own)) for own in parts])
    return {
        seq: (
            len(windows_of(embedder, text_to_embed(record))),
            np.array([own[0] for claim, own in zip(found, vectors, strict=True) if claim.seq == seq]),
        )
        for seq, record in messages.items()
    }
