"""Writing a built dataset in other tools' formats."""
