"""Checks an exported archive against the standard's term list and the schemas of its XML.

    darwin_core.py ARCHIVE.zip DWC EML_PROFILE

The last two are checkouts of github.com/tdwg/dwc and github.com/gbif/eml-profile. It needs
the package xmlschema, and no network.
"""

import sys
import warnings
import zipfile
from pathlib import Path

import pandas as pd
import xmlschema
from defusedxml import ElementTree

if __name__ == "__main__":
    archive, dwc, eml = zipfile.ZipFile(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
    terms = pd.read_csv(dwc / "vocabulary" / "term_versions.csv").query("status == 'recommended'")
    meta = ElementTree.fromstring(archive.read("meta.xml"))
    used = {one.get("term") or one.get("rowType") for one in meta.iter()} - {None}
    print(f"{len(used)} terms. Not recommended: {sorted(used - set(terms['term_iri']))}")
    schemas = {"meta.xml": dwc / "docs" / "text" / "tdwg_dwc_text.xsd", "eml.xml": eml / "eml.xsd"}
    for name, path in schemas.items():
        with warnings.catch_warnings(action="ignore"):  # of an import from the web that is unused
            schema = xmlschema.XMLSchema(path, allow="local")
        faults = [fault.reason for fault in schema.iter_errors(archive.read(name).decode())]
        print(f"{name}: {faults or 'valid'}")
