"""The shared studies in two halves, fixed before any score was seen. Choices are made on PICK alone.

Groups of cohorts with one phenotype stay together. Studies in neither half are always trained on.
"""

from pathlib import Path

from measure import SHARED

PICK = """Freije2004 Phillips2006 Nutt2003 Grzmil2011 Vital2010 Kwon2015 Joo2013 Ducray2010 Gleize2015
Johann2016 deBont2008 Donson2012 Li-GBM GSE24549 GSE24550 TCGA-COADREAD GSE27544 GSE4045 GSE4183 GSE45270
GSE11237 GSE16125 CPTAC-COAD GSE1145 GSE3585 GDS2545 GSE6956 GSE3325 Pickrell2010 Montgomery2010 GSE78220
GSE135222 GSE3167 GSE37317 Chiaretti2004 GSE14924 GSE22780 GSE781"""
CONFIRM = """GSE107991 GSE19439 GSE112104 GSE41055 GSE84076 GSE107104 GSE34608 GSE42825 GSE56153 GSE36238
GSE94438 GSE107993 GSE19443 SDY420 TCGA-BRCA GSE3143 BrighTNess Chowdary2006 GSE12470 GSE38666 GSE19829
E-MTAB-386 GSE55235 GSE55457 GSE7621 GSE20164 GSE1297 GSE16759 TCGA-LUSC Borovecki2005 Gordon2002 GSE19420
GSE24739 GSE6222"""
HALVES = {"pick": PICK.split(), "confirm": CONFIRM.split()}
RATIOS = ("GSE1992", "GSE4335", "GSE51088", "Tomlins2007", "GSE30528", "GSE62525")  # no encoder reads these


def intensity_studies() -> dict[str, Path]:
    paths = sorted(
        path for folder in ("studies", "cohorts") for path in (SHARED / "data" / folder).glob("*.h5")
    )
    return {path.stem: path for path in paths if path.stem not in RATIOS}
