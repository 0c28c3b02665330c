"""Noticing samples of another tissue than the training study's.

Platforms differ about as much as tissues do, so a correlation with the training profile cannot tell the two
apart. Marker genes can: on any platform, they are among a sample's highest only in their own tissue.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dr_models.data.genes import gene_keys
from dr_models.data.scale import negative_share

# Well-known human markers. The lists are model-labelled; docs/predict.md says how well they work.
MARKERS = {
    "liver": "ALB APOA1 APOA2 APOC3 APOH AHSG AMBP FGA FGB FGG GC HPX ITIH2 SERPINC1 VTN",
    "brain": "GFAP PLP1 GPM6A GPM6B PTPRZ1 S100B SLC1A3 MT3 PMP2 KIF5C NRCAM NCAN OLIG2 SCG3 FEZ1",
    "leukocyte": "PTPRC CORO1A RAC2 CD52 LCP1 CD37 CD48 CD53 ARHGDIB LAPTM5 PTPRCAP SELL LTB HCLS1 CD247",
    "muscle": "ACTA1 MB CKM MYH7 MYL2 TNNC1 TTN TCAP CSRP3 COX6A2 ACTN2 MYL3 CKMT2 MYOM1",
    "kidney": "UMOD CDH16 FXYD2 SLC12A1 KCNJ1 KCNJ16 AQP2 PAX2 NAT8 SLC12A3 PDZK1 KL",
    "intestine": "CEACAM5 CDH17 LGALS4 KRT20 GPA33 CDX1 VIL1 MUC13 PHGR1 FABP1 TSPAN8 GPX2 CEACAM6",
    "lung": "SFTPC SFTPB SFTPA1 SFTPA2 SFTPD NAPSA SCGB1A1 SLC34A2 AGER NKX2-1",
    "prostate": "KLK3 KLK2 ACP3 MSMB NKX3-1 KLK4 SLC45A3 HOXB13 FOLH1 TMPRSS2",
    "pancreas": "PRSS1 CPA1 CPA2 CELA3A CELA3B PNLIP CLPS CTRC CEL PLA2G1B",
    "thyroid": "TG TPO TSHR SLC26A4 IYD FOXE1 DIO2 DUOX1",
    "squamous": "KRT5 KRT6A KRT14 KRT13 KRT16 SPRR1B DSG3 S100A2 PKP1 SPRR3",
    "melanocyte": "PMEL MLANA TYR DCT TYRP1 SOX10 PRAME GPR143",
    "epithelial": "KRT8 KRT18 KRT19 EPCAM CDH1 CLDN4 CLDN7 ELF3 SPINT2 RAB25 DSP",
    "connective tissue": "COL1A1 COL1A2 COL3A1 COL6A3 DCN LUM SPARC IGFBP7 COL4A1 MGP CALD1",
    "stomach": "PGC LIPF GKN1 TFF1 TFF2 CLDN18 CTSE MUC5AC",
    "salivary gland": "STATH HTN1 HTN3 MUC7 ZG16B BPIFB2 PRR4 CRISP3",
    "breast": "SCGB2A2 SCGB1D2 PIP AZGP1 GATA3 TRPS1 ANKRD30A TFAP2B",
}
_LEAST_MARKERS, _LEAST_GENES = 3, 2000
_SILENT = 0.5  # ranks below this are background, whose order is the platform's
_GAP = 0.3  # between a sample's rank and the training range
_TAIL = 0.05  # of each training class lies outside that range, at either end

Ranges = dict[str, list[float]]  # by tissue, the lowest and the highest rank of its markers


def training_ranges(values: np.ndarray, genes: Sequence[str], classes: np.ndarray) -> Ranges:
    by_class = _marker_ranks(values, genes).dropna(axis=1, how="all").groupby(classes)
    low, high = by_class.quantile(_TAIL).min(), by_class.quantile(1 - _TAIL).max()
    return {tissue: [float(low[tissue]), float(high[tissue])] for tissue in low.index}


def other_tissue(values: np.ndarray, genes: Sequence[str], ranges: Ranges) -> np.ndarray:
    """For each sample, the clearest sign of another tissue, such as "liver genes high"; or ""."""
    if not ranges:
        return np.full(len(values), "", object)
    ranks = _marker_ranks(values, genes).reindex(columns=list(ranges)).to_numpy()
    low, high = np.array(list(ranges.values())).T
    gaps = np.nan_to_num(np.hstack([ranks - high, low - ranks]))
    signs = np.array([f"{tissue} genes {side}" for side in ("high", "low") for tissue in ranges], object)
    return np.where(gaps.max(1) > _GAP, signs[gaps.argmax(1)], "")


def _marker_ranks(values: np.ndarray, genes: Sequence[str]) -> pd.DataFrame:
    """Samples x tissues: the share of a sample's genes below its median marker, or NaN if it cannot tell."""
    places = {key: column for column, key in enumerate(gene_keys(genes))}
    some = np.ascontiguousarray(values[:, :: max(len(genes) // _LEAST_GENES, 1)])
    n_measured = np.maximum((~np.isnan(some)).sum(1), 1)
    is_usable = (negative_share(some) < 0.25) & (n_measured >= _LEAST_GENES / 2)  # ratios have no levels
    ranks = {}
    for tissue, markers in MARKERS.items():
        found = pd.DataFrame(values[:, [places[key] for key in gene_keys(markers.split()) if key in places]])
        level = found.median(axis=1).to_numpy(float)[:, None]
        rank = ((some < level).sum(1) + (some <= level).sum(1)) / 2 / n_measured
        is_known = is_usable & (found.count(axis=1) >= _LEAST_MARKERS)
        ranks[tissue] = np.where(is_known, np.maximum(rank, _SILENT), np.nan)
    return pd.DataFrame(ranks)
