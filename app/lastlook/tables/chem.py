"""Molecules written as SMILES. RDKit is optional, so it is imported on first use."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol.task import Array, MoleculeFeatures

MORGAN_BITS = 2048
MORGAN_RADIUS = 2
SKETCH_BYTES = 128

# Size, polarity, shape and composition. The costly graph indices (Ipc, BCUT, Bertz) are left out.
DESCRIPTORS = (
    *("MolWt", "HeavyAtomCount", "NumValenceElectrons", "LabuteASA", "MolLogP", "MolMR", "TPSA"),
    *("NumHDonors", "NumHAcceptors", "NHOHCount", "NOCount", "NumHeteroatoms", "NumRotatableBonds"),
    *("FractionCSP3", "RingCount", "NumAromaticRings", "NumAromaticHeterocycles", "NumAliphaticRings"),
    *("NumSaturatedRings", "NumAliphaticHeterocycles", "Chi0v", "Chi1v", "Chi1n", "HallKierAlpha"),
    *("Kappa1", "Kappa2", "fr_halogen", "fr_COO", "fr_Al_OH", "fr_Ar_OH", "fr_C_O", "fr_amide"),
    *("fr_ester", "fr_ether", "fr_NH0", "fr_NH1", "fr_NH2", "fr_Ar_N", "fr_nitro", "fr_sulfonamd"),
)
# Those that RDKit's lists lack, and that would outweigh a small base and lend it their scaffold.
RING_COUNTER_IONS = (
    "OS(=O)(=O)c1ccccc1 besylate",
    "OC(=O)c1ccccc1 benzoate",
    "OC(=O)c1ccccc1O salicylate",
    "OS(=O)(=O)c1ccc2ccccc2c1 napsylate",
    "OC(=O)c1ccc2ccccc2c1O xinafoate",
    "OS(=O)(=O)CC12CCC(CC1=O)C2(C)C camsylate",
    "OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O pamoate",
)


def feature_names(molecules: MoleculeFeatures) -> list[str]:
    bits = (f"bit {i}" for i in range(MORGAN_BITS * (molecules != "descriptors")))
    return [*DESCRIPTORS * (molecules != "morgan"), *bits]


def parents(smiles: pl.Series) -> pl.Series:
    """One spelling for a molecule and all its salts; null where the SMILES cannot be read."""
    chem, parent = _rdkit(), _parent_finder()
    return _spell(smiles, lambda molecule: chem.MolToSmiles(parent(molecule)))


def scaffolds(smiles: pl.Series) -> pl.Series:
    """The parents' Bemis-Murcko scaffolds: empty without a ring, null where the SMILES cannot be read."""
    chem, parent = _rdkit(), _parent_finder()
    from rdkit.Chem.Scaffolds.MurckoScaffold import GetScaffoldForMol

    return _spell(
        smiles, lambda each: chem.MolToSmiles(GetScaffoldForMol(parent(each)), isomericSmiles=False)
    )


def _parent_finder() -> Callable[[Any], Any]:
    """The neutral parent is the largest part that is no known counter-ion or solvent, without its charges."""
    from rdkit.Chem import GetMolFrags, SanitizeMol
    from rdkit.Chem.MolStandardize.rdMolStandardize import FragmentRemover, LargestFragmentChooser, Uncharger
    from rdkit.Chem.SaltRemover import SaltRemover

    solvents, salts, uncharger = FragmentRemover(), SaltRemover(), Uncharger(force=True)
    ring_salts, largest = (
        SaltRemover(defnData="\n".join(RING_COUNTER_IONS)),
        LargestFragmentChooser(preferOrganic=True),
    )

    def parent(molecule: Any) -> Any:
        molecule = uncharger.uncharge(molecule)
        if len(GetMolFrags(molecule)) > 1:
            molecule = solvents.remove(molecule)
            for remover in (salts, ring_salts):
                molecule = remover.StripMol(molecule, dontRemoveEverything=True)
            SanitizeMol(molecule := largest.choose(molecule))
        return molecule

    return parent


def molecule_features(smiles: pl.Series, molecules: MoleculeFeatures) -> list[pl.Series]:
    """Columns in the order of `feature_names`. An unreadable SMILES has missing descriptors and no bits."""
    distinct, places = _distinct(smiles)
    columns = []
    if molecules != "morgan":
        columns += [pl.Series(column[places], nan_to_null=True) for column in _descriptors(distinct).T]
    if molecules != "descriptors":
        packed = np.ascontiguousarray(_morgan(distinct)[places].T)
        columns += [pl.Series(byte & (128 >> bit) > 0) for byte in packed for bit in range(8)]
    return columns


def sketches(smiles: pl.Series) -> tuple[Array, Array]:
    """Each distinct text's folded fingerprint, empty if unreadable, and each row's place among them."""
    distinct, places = _distinct(smiles)
    return np.bitwise_or.reduce(_morgan(distinct).reshape(len(distinct), -1, SKETCH_BYTES), axis=1), places


def atom_counts(smiles: pl.Series) -> Array:
    """Of the atoms that are written out, which is quicker than parsing."""
    written = smiles.str.extract(r"^\s*(\S*)")
    return written.str.count_matches(r"\[[^\]]*\]|[BCNOPSFIbcnops]").fill_null(0).to_numpy()


def nearest(sketches: Array, known: Array, enough: float, *, rank: int = 0) -> Array:
    """Tanimoto similarity to the nearest known molecule, or with rank 1 the second. It stops at `enough`."""
    best = np.zeros((len(sketches), rank + 1), np.float32)
    for start in range(0, len(known), 2000):
        theirs = np.unpackbits(known[start : start + 2000], axis=1).astype(np.float32)
        open_rows = np.flatnonzero(best[:, 0] < enough)
        for rows in np.array_split(open_rows, len(open_rows) // 2000 + 1):
            ours = np.unpackbits(sketches[rows], axis=1).astype(np.float32)
            shared = ours @ theirs.T
            alike = shared / np.maximum(1, ours.sum(axis=1)[:, None] + theirs.sum(axis=1) - shared)
            best[rows] = np.partition(np.hstack([best[rows], alike]), -rank - 1, axis=1)[:, -rank - 1 :]
    return best[:, 0]


def _rdkit() -> Any:
    if not find_spec("rdkit"):
        raise LastlookError(
            "SMILES columns need RDKit, which is not installed. "
            "Install it with: pip install 'lastlook[chem]', or leave the column out."
        )
    from rdkit import Chem, RDLogger

    RDLogger.DisableLog("rdApp.*")  # Unreadable SMILES are reported as a finding.
    return Chem


def _distinct(smiles: pl.Series) -> tuple[list[str], Array]:
    """The distinct texts, so that each is parsed once, and each row's place among them."""
    texts = smiles.alias("").cast(pl.String).fill_null("").str.strip_chars()
    return texts.unique().sort().to_list(), texts.rank("dense").to_numpy() - 1


def _readable(texts: list[str]) -> Iterator[tuple[int, Any]]:
    parse = _rdkit().MolFromSmiles
    for place, text in enumerate(texts):
        if text and (molecule := parse(text)) is not None:
            yield place, molecule


def _spell(smiles: pl.Series, spelling: Callable[[Any], str]) -> pl.Series:
    distinct, places = _distinct(smiles)
    spelt = {place: spelling(molecule) for place, molecule in _readable(distinct)}
    return pl.Series([spelt.get(i) for i in range(len(distinct))], dtype=pl.String).gather(places)


def _descriptors(texts: list[str]) -> Array:
    _rdkit()
    from rdkit.Chem import Descriptors

    measures = [getattr(Descriptors, name) for name in DESCRIPTORS]
    values = np.full((len(texts), len(measures)), np.nan)
    for place, molecule in _readable(texts):
        values[place] = [measure(molecule) for measure in measures]
    return values.round(6)  # Sums depend on the order of the atoms in their last digits.


def _morgan(texts: list[str]) -> Array:
    """Eight bits to a byte."""
    _rdkit()
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=MORGAN_RADIUS, fpSize=MORGAN_BITS)
    packed = np.zeros((len(texts), MORGAN_BITS // 8), np.uint8)
    for place, molecule in _readable(texts):
        packed[place] = np.packbits(generator.GetFingerprintAsNumPy(molecule))
    return packed
