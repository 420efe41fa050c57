"""The dataset in other tools' formats, one module a format."""
