"""ICA's pass over the data in 16-bit integers, which x86 processors multiply twice as fast as floats.

One instruction multiplies pairs of int16 and adds each pair into an int32, so every matrix here is
stored as such pairs along the axis that is summed over. No BLAS offers this product.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from dr_models.numerics.compiled import kernel

Float = np.float32  # numba would widen a bare constant to float64

_LANES = 16 if binding.get_host_cpu_features().get("avx512bw") else 8  # int32 in a register
_ROWS, _COLUMNS = 6, 2 * _LANES  # a tile of a product: 12 registers
_CHUNK = 256  # genes at a time, so that their scores stay in the cache
_LARGEST = 32000  # int16, with room for rounding


class Int16Genes:
    """Whitened genes (dimensions x genes), rounded and laid out once for both products of a pass."""

    def __init__(self, white: torch.Tensor, weights: torch.Tensor | None = None) -> None:
        self._size = len(white)
        weighted = white if weights is None else white * weights
        # The scales are the largest with which no int32 sum can overflow.
        self._scale = min(_LARGEST / float(torch.linalg.vector_norm(weighted, dim=0).max()), 1024)
        self._by_gene = _panels(self._chunks(white).transpose(0, 2, 1)[..., : self._size + self._size % 2])
        chunks = self._chunks(weighted)
        self._by_dimension = _panels(chunks)
        self._tanh_scale = min(2e9 / max(np.abs(chunks).sum(2, dtype=np.int32).max(), 1), _LARGEST)
        self._weights = np.zeros(white.shape[1] + -white.shape[1] % _COLUMNS, np.float32)
        self._weights[: white.shape[1]] = 1 if weights is None else weights.numpy()

    def _chunks(self, white: torch.Tensor) -> np.ndarray:
        values = _integers(white.contiguous().numpy(), Float(self._scale), _COLUMNS, _CHUNK)
        return values.reshape(len(values), -1, _CHUNK).transpose(1, 0, 2)

    def rounded(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows * _LARGEST).round_().div_(_LARGEST)

    def sums(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pairs = _integers(rows.contiguous().numpy(), Float(_LARGEST), _ROWS, 2).view(np.int32)
        to_score, to_product = 1 / (_LARGEST * self._scale), 1 / (self._scale * self._tanh_scale)
        scales = Float(to_score), Float(self._tanh_scale), Float(to_product)
        products, squares = _sums(pairs, self._by_gene, self._by_dimension, self._weights, *scales)
        return torch.from_numpy(products[: len(rows), : self._size]), torch.from_numpy(squares[: len(rows)])


@kernel()
def _integers(matrix: np.ndarray, scale: Float, row_multiple: int, column_multiple: int) -> np.ndarray:
    n_rows, n_columns = matrix.shape
    padded = np.zeros((n_rows + -n_rows % row_multiple, n_columns + -n_columns % column_multiple), np.int16)
    for row in range(n_rows):
        source, target = matrix[row], padded[row]
        for column in range(n_columns):
            target[column] = np.int32(np.rint(source[column] * scale))
    return padded


def _panels(chunks: np.ndarray) -> np.ndarray:
    """Chunks x columns x depth in int16, as chunks x panels x pairs x a panel's columns."""
    pairs = np.ascontiguousarray(chunks).view(np.int32)
    return np.ascontiguousarray(pairs.reshape(len(pairs), -1, _COLUMNS, pairs.shape[2]).transpose(0, 1, 3, 2))


@kernel(fastmath=True)
def _sums(
    rotation: np.ndarray,
    by_gene: np.ndarray,
    by_dimension: np.ndarray,
    weights: np.ndarray,
    to_score: Float,
    tanh_scale: Float,
    to_product: Float,
) -> tuple[np.ndarray, np.ndarray]:
    width = by_dimension.shape[1] * _COLUMNS
    products, squares = np.zeros((len(rotation), width), np.float32), np.zeros(len(rotation), np.float32)
    scores, partial = np.empty((_ROWS, _CHUNK), np.int32), np.empty((_ROWS, width), np.int32)
    tanhs = np.empty((len(rotation), _CHUNK), np.int16)
    pairs, depth = tanhs.view(np.int32), rotation.shape[1]
    for chunk in range(len(by_gene)):
        own_weights = weights[chunk * _CHUNK : (chunk + 1) * _CHUNK]
        n_genes = len(own_weights)  # fewer in the last chunk
        for top in range(0, len(rotation), _ROWS):
            _multiply(rotation[top : top + _ROWS], by_gene[chunk, : n_genes // _COLUMNS], scores, depth)
            for row in range(_ROWS):
                square = np.float32(0)
                for gene in range(n_genes):
                    tanh = _tanh(np.float32(scores[row, gene]) * to_score)
                    tanhs[top + row, gene] = np.int32(np.rint(tanh * tanh_scale))
                    square += tanh * tanh * own_weights[gene]
                squares[top + row] += square
        for top in range(0, len(rotation), _ROWS):
            _multiply(pairs[top : top + _ROWS], by_dimension[chunk], partial, n_genes // 2)
            for row in range(_ROWS):
                total = products[top + row]
                for column in range(width):
                    total[column] += np.float32(partial[row, column]) * to_product
    return products, squares


@njit(inline="always")
def _tanh(x: Float) -> Float:
    """Lambert's continued fraction, to within 1e-4."""
    x = np.minimum(np.maximum(x, Float(-4.97)), Float(4.97))
    square = x * x
    above = Float(135135) + square * (Float(17325) + square * (Float(378) + square))
    below = Float(135135) + square * (Float(62370) + square * (Float(3150) + square * Float(28)))
    return x * above / below


@njit(inline="always")
def _multiply(rows: np.ndarray, panels: np.ndarray, out: np.ndarray, depth: int) -> None:
    for panel in range(len(panels)):
        _tile(rows, panels[panel, :depth], out, panel * _COLUMNS)  # type: ignore[call-arg]


@intrinsic
def _tile(_typing: Any, rows: Any, panel: Any, out: Any, left: Any) -> Any:
    """out[:, left : left + _COLUMNS] = rows @ panel, with the sums held in registers."""
    vector = ir.VectorType(ir.IntType(32), _LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds = signature.args
        arrays = [context.make_array(kinds[i])(context, builder, arguments[i]) for i in range(3)]

        def address(which: int, row: Any, column: Any, kind: Any = vector) -> Any:
            indices = [cgutils.intp_t(i) if isinstance(i, int) else i for i in (row, column)]
            item = cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], indices)
            return builder.bitcast(item, kind.as_pointer())

        cells = [(row, column) for row in range(_ROWS) for column in (0, _LANES)]
        sums = {cell: cgutils.alloca_once_value(builder, vector(None)) for cell in cells}
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            for (row, column), total in sums.items():
                pair = builder.load(address(0, row, loop.index, vector.element))
                first = builder.insert_element(vector(None), pair, vector.element(0))
                repeated = builder.shuffle_vector(first, first, vector(None))
                product = _pair_products(
                    builder, repeated, builder.load(address(1, loop.index, column), align=4)
                )
                builder.store(builder.add(builder.load(total), product), total)
        for (row, column), total in sums.items():
            target = address(2, row, builder.add(arguments[3], cgutils.intp_t(column)))
            builder.store(builder.load(total), target, align=4)

    return types.void(rows, panel, out, types.intp), generate


def _pair_products(builder: Any, a: Any, b: Any) -> Any:
    """Portable code that LLVM turns into the one instruction, pmaddwd."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * _LANES) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(pairs, narrow), wide) for pairs in (a, b)))
    even, odd = (a.type(list(range(first, 2 * _LANES, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, lanes) for lanes in (even, odd)))
