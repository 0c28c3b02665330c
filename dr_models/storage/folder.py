"""Folders that users keep and share: a JSON manifest with a format version, and files with checksums."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dr_models.errors import UserError
from dr_models.storage.disk import checksum, writing
from dr_models.storage.files import atomic_files


@dataclass(frozen=True)
class FolderFormat:
    """One kind of folder. Format 1 of every kind had no checksums."""

    manifest: str  # the JSON file's name
    version: int  # the one that is written, and the newest that is read
    remedy: str  # what to do about a damaged folder
    optional: Collection[str] = ()  # files that a copy may lack, and that never outlive a new write

    def write(
        self,
        folder: Path,
        content: Mapping[str, Any],
        files: Mapping[str, bytes],
        editable: Collection[str] = (),
    ) -> None:
        """Replace the manifest and `files`, given by relative path, all at once. Other files stay.

        The `editable` ones are only for people to read, and get no checksum.
        """
        checksums = {name: checksum(data) for name, data in files.items() if name not in editable}
        manifest = {"format_version": self.version, **content, "checksums": checksums}
        files = {**files, self.manifest: json.dumps(manifest, indent=1, allow_nan=False).encode()}
        with writing(folder), atomic_files(folder, [*self.optional, *files]) as draft:
            for name, data in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(data)

    @contextmanager
    def reading(self, folder: Path) -> Iterator[dict[str, Any]]:
        """Yield the manifest, once the files are checked. An error in using them is reported as damage."""
        try:
            content = json.loads((folder / self.manifest).read_bytes())
            if (version := content["format_version"]) > self.version:
                raise UserError(f"{folder} has the newer format {version}. Upgrade dr-models to open it.")
            for name, expected in (content["checksums"] if version > 1 else {}).items():
                is_left_out = name in self.optional and not (folder / name).exists()
                if not is_left_out and checksum(folder / name) != expected:
                    raise ValueError(f"{name} does not match its checksum")
            yield content
        except UserError:
            raise
        except Exception as error:  # each library has errors of its own for a damaged file
            raise UserError(f"{folder} is damaged ({error!r}). {self.remedy}") from error
