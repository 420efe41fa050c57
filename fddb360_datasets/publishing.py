"""Uploading a built dataset to the Hugging Face Hub."""

from dataclasses import dataclass

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from fddb360_datasets.cards.files import card_files
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.store.manifest import FOLD_FILE, MANIFEST
from fddb360_datasets.store.reading import Store


@dataclass(frozen=True)
class Published:
    repo_id: str
    url: str
    private: bool
    label: str


def push(repo_id: str, dataset: StrPath | None = None, *, public: bool = False) -> Published:
    """Verify the dataset, then upload its own files in one commit.

    A failure leaves the repository as it was, and a second run skips the files that arrived.
    """
    store = verify(dataset)
    try:
        return _upload(store, repo_id, public)
    except Fddb360Error:
        raise
    except Exception as error:  # the client's errors share no base class across its versions
        cause = f" {error.__cause__}" if isinstance(error, RuntimeError) and error.__cause__ else ""
        raise Fddb360Error(
            f"cannot push to {repo_id}: {str(error).strip()}{cause}\n"
            "Check the name and the connection, log in with `hf auth login` or set HF_TOKEN to a "
            "token that may write, and run the same command again."
        ) from error


def _upload(store: Store, repo_id: str, public: bool) -> Published:
    hub = HfApi()
    url = hub.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True)
    # Creating does not change an existing repository's visibility, so we must ask.
    repo = hub.dataset_info(url.repo_id)
    if not public and repo.private is not True:
        raise Fddb360Error(
            f"{url.repo_id} exists and is public, so nothing was uploaded. "
            "Add --public to publish there, or choose another name."
        )
    held = [file.rfilename for file in repo.siblings or []]
    old_folds = [name for name in held if FOLD_FILE.fullmatch(name.removeprefix("data/"))]
    if not old_folds and {*held} - {".gitattributes", "README.md", "LICENSE"}:
        raise Fddb360Error(
            f"{url.repo_id} holds another dataset, so nothing was uploaded. Choose another name."
        )

    # The README is the user's to reword. The Croissant file is ours, and `verify` ignores it.
    names = [MANIFEST, "README.md", *(record.file for record in store.manifest.folds.values())]
    croissant = card_files(store.manifest)["croissant.json"].encode()
    hub.create_commit(
        url.repo_id,
        [
            *(CommitOperationAdd(name, store.folder / name) for name in names),
            CommitOperationAdd("croissant.json", croissant),
            *(CommitOperationDelete(name) for name in old_folds if name not in names),
        ],
        commit_message=f"Upload {store.manifest.label}, digest {store.manifest.digest()}",
        repo_type="dataset",
    )
    return Published(url.repo_id, str(url), bool(repo.private), store.manifest.label)
