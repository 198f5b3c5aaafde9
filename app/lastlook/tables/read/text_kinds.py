"""Columns that are neither numbers nor dates: categories, free text or SMILES."""

import re

import polars as pl

from lastlook.protocol.task import Kind
from lastlook.tables.read.cell_patterns import MISSING_AMONG_LABELS, is_missing, quoted
from lastlook.tables.value_text import words

FEW_LABELS = 20

_CODE_NAME = re.compile(
    r"(.* )?(zip|zip5|zipcode|postcode|postalcode|pincode|plz|cep|fips|naics|icd ?(9|10)?|cpt|drg|sku|mcc)"
    r"|(?!.* of )(.* )?code|.+ (id|cd)|code postal|postleitzahl"
)

_SMILES = re.compile(
    r"(?:\[[^\[\]\s]+\]|Cl|Br|[BCNOPSFIbcnops*])(?:\[[^\[\]\s]+\]|Cl|Br|%\d\d|[-BCNOPSFIbcnops*=#$:/\\.()\d])*"
)


def are_region_codes(distinct: pl.Series) -> bool:
    """Among codes such as EU and AS, NA is one more code. Among other labels it means "missing"."""
    others = distinct.filter(~distinct.is_in([*MISSING_AMONG_LABELS, "NA"]))
    codes = others.filter(others.str.contains("^[A-Z]{2,5}$"))
    regional = codes.str.contains("^(..|EMEA|APAC|LATAM)$").any() and "YES" not in codes
    return regional and len(codes) * 2 >= len(others)


def names_codes(name: str) -> bool:
    """Whether whole numbers under this name stand for places or things, so that their size says nothing."""
    return bool(_CODE_NAME.fullmatch(words(name)))


def kind_of_words(distinct: pl.Series, cells: int) -> Kind:
    """`distinct` holds each label once, and `cells` counts them with their repeats."""
    sample = distinct.gather_every(len(distinct) // 200 + 1)
    if _are_smiles(sample.filter(~is_missing(sample)).to_list()):
        return "smiles"
    mostly_unique = len(distinct) > FEW_LABELS and len(distinct) * 2 > cells
    sentences = len(distinct) >= max(10, cells / 10) and sample.str.count_matches(" ").sum() >= 5 * len(
        sample
    )
    return "text" if mostly_unique or sentences else "category"


def _are_smiles(sample: list[str]) -> bool:
    """Codes such as CO can pass for molecules, so some must also show bonds, branches or rings."""
    # Extended SMILES end in a block between bars.
    molecules = [text for each in sample if _is_smiles(text := re.sub(r"\s+\|.*\|$", "", each))]
    telling = [
        text for text in molecules if re.search(r"[Cc].*[=#(\[]|[=#(\[].*[Cc]|[Cc]1\D{2,}.*1|CCC|^CCO$", text)
    ]
    return bool(molecules) and len(molecules) >= 0.7 * len(sample) and len(telling) >= 0.3 * len(molecules)


def _is_smiles(text: str) -> bool:
    if not _SMILES.fullmatch(text) or text.count("(") != text.count(")"):
        return False
    outside_brackets = re.sub(r"\[[^\]]*\]", "*", text)
    rings = re.findall(r"%\d\d|\d", outside_brackets)
    aromatic = re.search("[bcnops]", outside_brackets)
    return all(rings.count(ring) % 2 == 0 for ring in set(rings)) and bool(rings or not aromatic)


def near_twins(distinct: pl.Series) -> str | None:
    """Two labels that differ only in case, width or a full stop, as a phrase."""
    plain = distinct.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    repeated = plain.filter(plain.is_duplicated())
    if repeated.is_empty():
        return None
    one, other, *_ = distinct.filter(plain == repeated[0])
    return f"{quoted(one)} and {quoted(other)}"
