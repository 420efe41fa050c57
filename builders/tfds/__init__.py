"""The TensorFlow Datasets adapter. It needs the `tfds` extra."""

try:
    import google_crc32c  # noqa: F401
    import tensorflow_datasets.public_api  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"the TFDS loader lacks a package ({error}). Run `pip install 'fddb360-datasets[tfds]'`."
    ) from error
