"""Recognises erased customers without keeping their ids."""

import hmac
import secrets
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from churn.database import erasing
from churn.errors import ChurnError
from churn.extracts.hashing import Hashes
from churn.extracts.id_index import Ids, Mask, hash_ids
from churn.project import Project
from churn.settings.section import Section

SIEVE_BITS = 22
RESTORE = "Restore it from a backup, or copy it from the machine where churn erase was run."


class ErasedCustomers(Section):
    key: str = Field(default_factory=lambda: secrets.token_hex(32), pattern="^[0-9a-f]{64}$")
    # Each customer's HMAC-SHA256, which decides, and a short keyed tag that is quick to compute.
    tags: dict[str, int] = Field(default_factory=dict)
    # The ids themselves, only until the last copy of them has been removed.
    unfinished: list[str] = Field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise ChurnError(f"{path} is damaged.", RESTORE) from None

    def adding(self, ids: Sequence[str]) -> Self:
        tags = self._tags(hash_ids(pa.array(ids, pa.string()))).tolist()
        added = dict(zip(map(self._digest, ids), tags, strict=True))
        unfinished = sorted({*self.unfinished, *ids})
        return type(self)(key=self.key, tags=self.tags | added, unfinished=unfinished)

    def among(self, ids: Ids, hashes: Hashes | None = None) -> Mask:
        """Mark the erased. Pass the ids' hashes if they are at hand."""
        found = np.zeros(len(ids), np.bool_)
        if not self.tags:
            return found
        sieve, known = self._lookup
        tags = self._tags(hash_ids(ids) if hashes is None else hashes)
        suspects = np.flatnonzero(sieve[tags >> (32 - SIEVE_BITS)])
        nearest = np.searchsorted(known, tags[suspects]).clip(max=len(known) - 1)
        suspects = suspects[known[nearest] == tags[suspects]]
        found[suspects] = [
            id is not None and self._digest(id) in self.tags
            for id in ids.take(suspects).to_pylist()
        ]
        return found

    @cached_property
    def _lookup(self) -> tuple[Mask, NDArray[np.uint32]]:
        known = np.sort(np.array(list(self.tags.values()), np.uint32))
        sieve = np.zeros(1 << SIEVE_BITS, np.bool_)
        sieve[known >> (32 - SIEVE_BITS)] = True
        return sieve, known

    def _tags(self, hashes: Hashes) -> NDArray[np.uint32]:
        odd = np.uint64(int(self._digest("")[:16], 16) | 1)
        return (hashes * odd >> np.uint64(32)).astype(np.uint32)

    def _digest(self, id: str) -> str:
        return hmac.digest(bytes.fromhex(self.key), id.encode(), "sha256").hex()


def erased_customers(project: Project) -> ErasedCustomers:
    # The database first: an erasure that is under way writes the file first.
    expected = erasing.erased_count(project.database)
    erased = ErasedCustomers.read(project.erased)
    if len(erased.tags) < expected:
        raise ChurnError(
            f"{expected:,} customers were erased, but {project.erased} is missing or knows fewer, "
            "so they would come back.",
            RESTORE,
        )
    return erased
