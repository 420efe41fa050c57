"""Croissant 1.0 metadata: the Parquet files, and one record set with every column."""

from typing import Any

import pyarrow as pa

from fddb360_datasets.cards.facts import (
    HOMEPAGE,
    LICENCE,
    WORDING,
    citation,
    method_citation,
    summary,
)
from fddb360_datasets.store.conversion import Conversion
from fddb360_datasets.store.manifest import AnyManifest, Manifest

PARQUET = "application/x-parquet"
SOURCE_TERMS = "The terms of the source photos apply."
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


def croissant(manifest: AnyManifest) -> dict[str, Any]:
    wording = WORDING[manifest.command]
    file_set = f"{wording.file}s"
    return {
        "@context": CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "description": summary(manifest),
        "version": manifest.dataset_version,
        **(_converted(manifest) if isinstance(manifest, Conversion) else _built(manifest)),
        "distribution": [
            {
                "@type": "cr:FileSet",
                "@id": file_set,
                "description": f"One Parquet file a {wording.file}. "
                "manifest.json holds their SHA-256.",
                "encodingFormat": PARQUET,
                "includes": manifest.files,
            }
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": "images",
                "description": f"One record an image. {wording.split} its split.",
                "key": {"@id": "images/image_id"},
                "field": [_column(column, file_set, manifest.fields) for column in manifest.schema],
            }
        ],
    }


def _built(manifest: Manifest) -> dict[str, Any]:
    return {
        "name": "fddb360",
        "url": HOMEPAGE,
        "citeAs": citation(),
        "creator": [MAINTAINERS] if manifest.custom else [*DESIGNERS, MAINTAINERS],
        "datePublished": RELEASE_DATE,
        "license": _unknown_licence(SOURCE_TERMS if manifest.custom else LICENCE),
    }


def _converted(manifest: Conversion) -> dict[str, Any]:
    """The fields that credit a converted dataset's source. Its only page is its card."""
    source, credit = manifest.source, manifest.source["credit"]
    maker = {
        "@type": "sc:Organization",
        "name": credit.get("creator", f"The makers of {source['name']}"),
    }
    stated = "; ".join(f"{key}: {value}" for key, value in credit.items())
    return {
        "name": manifest.label,
        "url": "README.md",
        "citeAs": method_citation(),
        "creator": [maker],
        "datePublished": manifest.date,
        "license": _unknown_licence(SOURCE_TERMS),
        "isBasedOn": {"@type": "sc:CreativeWork", "name": source["name"], "description": stated},
    }


def _unknown_licence(position: str) -> dict[str, str]:
    return {"@type": "sc:CreativeWork", "name": "unknown", "description": position}


def _column(column: pa.Field, file_set: str, meanings: dict[str, str]) -> dict[str, Any]:
    """A column's field. A struct has a subfield for each member."""

    def heading(path: str) -> dict[str, Any]:
        named = {"@type": "cr:Field", "@id": f"images/{path}"}
        meaning = meanings.get(path.replace("/", ".").replace("ignored.", "objects."))
        return {**named, "description": meaning} if meaning else named

    def values(data_type: str, member: str | None = None) -> dict[str, Any]:
        source = {"fileSet": {"@id": file_set}, "extract": {"column": column.name}}
        if member:
            source["transform"] = {"jsonPath": member}
        return {"dataType": data_type, "source": source}

    if column.name == "image":
        return heading(column.name) | values("sc:ImageObject", "bytes")
    if pa.types.is_struct(column.type):
        members = [
            heading(f"{column.name}/{member.name}")
            | values(_data_type(member.type), member.name)
            | {"repeated": True}
            for member in column.type
        ]
        return heading(column.name) | {"subField": members}
    repeated = {"repeated": True} if pa.types.is_list(column.type) else {}
    return heading(column.name) | values(_data_type(column.type)) | repeated


def _data_type(arrow: pa.DataType) -> str:
    if pa.types.is_nested(arrow):
        return _data_type(arrow.value_type)
    if pa.types.is_integer(arrow):
        return "sc:Integer"
    return "sc:Float" if pa.types.is_floating(arrow) else "sc:Text"
