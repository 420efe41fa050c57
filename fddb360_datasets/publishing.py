"""Uploading a dataset to the Hugging Face Hub."""

from dataclasses import dataclass

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from fddb360_datasets.cards.files import CARD, card_files
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, is_address
from fddb360_datasets.pipeline.verifying import verify
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.records import DATA, MANIFEST


@dataclass(frozen=True)
class Published:
    """What `push` uploaded, and where.

    Attributes:
        repo_id: The repository as OWNER/NAME, which `datasets.load_dataset` takes.
        url: Its page on the Hub.
        private: Whether it is private.
        label: Which build it holds, such as "FDDB-360 1.0.0".
    """

    repo_id: str
    url: str
    private: bool
    label: str


def push(repo_id: str, dataset: StrPath | None = None, *, public: bool = False) -> Published:
    """Verify a dataset, then upload its own files to the Hugging Face Hub in one commit.

    A failure leaves the repository as it was, and a second run skips the files that arrived.

    Args:
        repo_id: The repository as OWNER/NAME. It is created if need be.
        dataset: The dataset's folder. By default ./fddb360, else the one in the home.
        public: Create a public repository, or upload to one. A private one stays private.

    Returns:
        The repository and its visibility.

    Example:
        >>> print(push("YOUR_NAME/fddb360").url)  # doctest: +SKIP
    """
    if dataset and is_address(dataset):
        raise Fddb360Error(f"{dataset} is an address", "Copy the dataset to a local folder first.")
    store = verify(dataset)
    try:
        return _upload(store, repo_id, public)
    except Fddb360Error:
        raise
    except Exception as error:  # the client's errors share no base class across its versions
        cause = f" {error.__cause__}" if isinstance(error, RuntimeError) and error.__cause__ else ""
        raise Fddb360Error(
            f"cannot push to {repo_id}: {str(error).strip()}{cause}",
            "Check the name and the connection, log in with `hf auth login` or set HF_TOKEN to a "
            "token that may write, and run the same command again.",
        ) from error


def _upload(store: Store, repo_id: str, public: bool) -> Published:
    hub = HfApi()
    url = hub.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True)
    # Creating does not change an existing repository's visibility, so we must ask.
    repo = hub.dataset_info(url.repo_id)
    if not public and repo.private is not True:
        raise Fddb360Error(
            f"{url.repo_id} exists and is public, so nothing was uploaded",
            f"Add {argument('public', True)} to publish there, or choose another name.",
        )
    held = [file.rfilename for file in repo.siblings or []]
    ours = store.manifest.file_pattern
    old_shards = [name for name in held if ours.fullmatch(name.removeprefix(f"{DATA}/"))]
    if not old_shards and {*held} - {".gitattributes", "README.md", "LICENSE"}:
        raise Fddb360Error(
            f"{url.repo_id} holds another dataset, so nothing was uploaded", "Choose another name."
        )

    # The README is the user's to reword. The other descriptions are made afresh.
    names = [MANIFEST, CARD, *store.manifest.files]
    made = {name: text for name, text in card_files(store.manifest).items() if name not in names}
    hub.create_commit(
        url.repo_id,
        [
            *(CommitOperationAdd(name, store.folder / name) for name in names),
            *(CommitOperationAdd(name, text.encode()) for name, text in made.items()),
            *(CommitOperationDelete(name) for name in old_shards if name not in names),
        ],
        commit_message=f"Upload {store.manifest.label}, digest {store.manifest.digest()}",
        repo_type="dataset",
    )
    return Published(url.repo_id, str(url), bool(repo.private), store.manifest.label)
