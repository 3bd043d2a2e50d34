"""The privacy and scope that folders were ingested with, which their new files take.

The store has no row for a folder. Each file's mark names the folder whose ingest made it private or gave it its scope,
so a file that was named by itself says nothing about its neighbours.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from reverie._client.ingest.naming import short_hash
from reverie._client.ingest.paths import Disks, Mark
from reverie._client.ingest.walk import Root
from reverie._protocol.ingest import Filing, KnownFile


class Folders:
    """`files` are the stored files by their present source, and `gone` the sources that are no longer on disk."""

    def __init__(self, disks: Disks, files: Mapping[str, KnownFile], gone: Collection[str]) -> None:
        self._disks, self._files = disks, files
        self._private: set[PurePosixPath] = set()
        self._scopes: dict[PurePosixPath, set[str]] = defaultdict(set)
        current = defaultdict(list)
        for source, file in files.items():
            if file.is_current:
                current[PurePosixPath(source).parent].append(file)
        in_use = {above for folder in current for above in (folder, *folder.parents)}
        for source, file in files.items():
            mark = Mark.parse(file.disk or "")
            folder = self._find(mark.private_by, source) if file.is_private else None
            if folder and (file.is_current or folder not in in_use):
                self._private.add(folder)
            # A scope gives a file more readers, and a folder that was emptied may be in use for someone else now.
            if file.is_current and source not in gone and (folder := self._find(mark.scoped_by, source)):
                self._scopes[folder].add(file.scope)
        # Loaded and older records have no marks, so only their number suggests that the whole folder was meant.
        self._private.update(
            folder
            for folder, own in current.items()
            if len(own) > 1 and all(file.is_private and file.disk is None for file in own)
        )

    def for_new_file(self, filing: Filing) -> Filing:
        """Return the filing with the options that it leaves out taken from the file's folders."""
        if filing.private is None and self._private_above(filing.source):
            filing = filing.model_copy(update={"private": True})
        if filing.scope is None and filing.source not in self._files and (folder := self._scoped_above(filing.source)):
            filing = filing.model_copy(update={"scope": next(iter(self._scopes[folder]))})
        return filing

    def mark(self, root: Root, path: Path, given: Filing) -> Mark:
        """Return a file's mark, for an ingest with the options that the caller gave."""
        walked = [PurePosixPath(root.source_of(root.path))] if root.is_folder else []
        private = self._private_above(given.source) + (walked if given.private else [])
        scoped = self._scoped_above(given.source) if given.scope is None else next(iter(walked), None)
        return self._disks.mark(path)._replace(
            private_by="-".join(self._names(min(private))) if private else "",
            scoped_by="-".join(self._names(scoped)) if scoped else "",
        )

    def _private_above(self, source: str) -> list[PurePosixPath]:
        return [folder for folder in PurePosixPath(source).parents if folder in self._private] if self._private else []

    def _scoped_above(self, source: str) -> PurePosixPath | None:
        """Return the nearest folder that was given a scope, unless its files disagree about which."""
        above = PurePosixPath(source).parents if self._scopes else ()
        nearest = next((folder for folder in above if folder in self._scopes), None)
        return nearest if nearest and len(self._scopes[nearest]) == 1 else None

    def _names(self, folder: PurePosixPath) -> list[str]:
        """Return a folder's hashes: one lasts when the folder is made again, and one when it is renamed."""
        identity = self._disks.folder_identity(Path(folder)) if Path(folder).is_absolute() else ""
        return [short_hash(str(folder)), *([identity] if identity else [])]

    def _find(self, names: str, source: str) -> PurePosixPath | None:
        """Return the folder that a mark names, if the file is still in it."""
        above = PurePosixPath(source).parents if names else ()
        return next((folder for folder in above if any(name in names for name in self._names(folder))), None)
