"""Pretrained weights from the Hugging Face Hub."""

from fddb360_datasets.errors import Fddb360Error


def download(repository: str, file: str, remedy: str) -> str:
    """The path of the file in the Hub's cache. `remedy` says what to do without the Hub."""
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, file)
    except Exception as error:  # a cut transfer raises an error of whichever HTTP client it has
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise Fddb360Error(
            f"cannot get {repository} from the Hugging Face Hub ({reason})",
            f"Try again, or {remedy}.",
        ) from error
