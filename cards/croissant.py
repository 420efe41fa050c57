"""Croissant 1.0 metadata: the Parquet files, and one record set with every column."""

from typing import Any

import pyarrow as pa

from fddb360_datasets.cards.facts import HOMEPAGE, LICENCE, citation, summary
from fddb360_datasets.store.manifest import Manifest
from fddb360_datasets.store.schema import ARROW_SCHEMA, FIELDS

PARQUET = "application/x-parquet"
RELEASE_DATE = "2027-01-02"  # of the dataset version. A build's own date would change its bytes.
DESIGNERS = [
    {"@type": "sc:Person", "name": name}
    for name in ("Jianglin Fu", "Saeed Ranjbar Alvar", "Ivan V. Bajić", "Rodney G. Vaughan")
]
MAINTAINERS = {"@type": "sc:Organization", "name": "The fddb360-datasets maintainers"}

# The specification fixes this context; validators warn of a missing term, used or not.
TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated "
    "replace samplingRate separator source subField transform"
)
CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in TERMS.split()},
}


def croissant(manifest: Manifest) -> dict[str, Any]:
    files = [record.file for _, record in sorted(manifest.folds.items())]
    return {
        "@context": CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": "fddb360",
        "description": summary(manifest),
        "version": manifest.dataset_version,
        "url": HOMEPAGE,
        "citeAs": citation(),
        "creator": [MAINTAINERS] if manifest.custom else [*DESIGNERS, MAINTAINERS],
        "datePublished": RELEASE_DATE,
        "license": {
            "@type": "sc:CreativeWork",
            "name": "unknown",
            "description": "The terms of the source photos apply." if manifest.custom else LICENCE,
        },
        "distribution": [
            {
                "@type": "cr:FileSet",
                "@id": "folds",
                "description": "One Parquet file a fold. manifest.json holds their SHA-256.",
                "encodingFormat": PARQUET,
                "includes": files,
            }
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": "images",
                "description": "One record an image. `fold` gives its split.",
                "key": {"@id": "images/image_id"},
                "field": [_column(column) for column in ARROW_SCHEMA],
            }
        ],
    }


def _column(column: pa.Field) -> dict[str, Any]:
    name = column.name
    if name == "image":
        return _field(name, "sc:ImageObject", member="bytes")
    if not pa.types.is_struct(column.type):
        return _field(name, _data_type(column.type))
    members = [
        {**_field(name, _data_type(member.type), member.name), "repeated": True}
        | _heading(f"{name}/{member.name}")
        for member in column.type
    ]
    return {**_heading(name), "subField": members}


def _heading(path: str) -> dict[str, Any]:
    heading = {"@type": "cr:Field", "@id": f"images/{path}"}
    meaning = FIELDS.get(path.replace("/", "."))
    return {**heading, "description": meaning} if meaning else heading


def _field(column: str, data_type: str, member: str | None = None) -> dict[str, Any]:
    source = {"fileSet": {"@id": "folds"}, "extract": {"column": column}}
    if member:
        source["transform"] = {"jsonPath": member}
    return {**_heading(column), "dataType": data_type, "source": source}


def _data_type(arrow: pa.DataType) -> str:
    if pa.types.is_nested(arrow):
        return _data_type(arrow.value_type)
    if pa.types.is_integer(arrow):
        return "sc:Integer"
    return "sc:Float" if pa.types.is_floating(arrow) else "sc:Text"
