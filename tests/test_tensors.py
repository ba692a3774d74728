"""Tensors and extension dtypes. The mocks expose the protocols of PyTorch and JAX."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
import pytest
from scipy.stats import norm

import quotamatch as qm

COST = np.array([[1.0, 2], [1, 6]])
CPU, CUDA = (1, 0), (2, 0)


@dataclass
class DlpackTensor:
    """An array on a GPU that offers DLPack and nothing else."""

    values: np.ndarray
    device: tuple = CUDA

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, dl_device=None, **options):
        if (dl_device or self.device) != CPU:
            raise BufferError("unsupported device")
        return self.values.__dlpack__(**options)


class JaxArray(DlpackTensor):
    def __array__(self, dtype=None, copy=None):
        return self.values


class JaxTracer(DlpackTensor):
    def __dlpack__(self, **_):
        raise TypeError("traced array")

    def to_concrete_value(self):
        return JaxArray(self.values)


@dataclass
class TorchTensor(DlpackTensor):
    requires_grad: bool = True
    is_negated: bool = False

    @property
    def dtype(self):
        return f"torch.{self.values.dtype}"

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("cannot export a tensor that requires gradients")
        return super().__dlpack__(**options)

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad or self.device != CPU or self.values.dtype == ml_dtypes.bfloat16:
            raise TypeError("cannot convert to NumPy")
        return self.values

    def detach(self):
        return replace(self, requires_grad=False)

    def resolve_neg(self):
        return replace(self, values=-self.values, is_negated=False) if self.is_negated else self

    def cpu(self):
        return replace(self, device=CPU)

    def float(self):
        return replace(self, values=self.values.astype(np.float32))


def to_bfloat16(values):
    return np.asarray(values, ml_dtypes.bfloat16)


CONVERTERS = {
    "dlpack": DlpackTensor,
    "torch": TorchTensor,
    "torch bfloat16": lambda values: TorchTensor(to_bfloat16(values)),
    "torch negated": lambda values: TorchTensor(np.asarray(-values), is_negated=True),
    "jax": JaxArray,
    "jax bfloat16": lambda values: JaxArray(to_bfloat16(values)),
    "jax tracer": JaxTracer,
    "masked bfloat16": lambda values: np.ma.array(to_bfloat16(values)),
} | {
    name: lambda values, name=name: values.astype(getattr(ml_dtypes, name))
    for name in ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4", "uint4"]
}


@pytest.fixture(params=CONVERTERS)
def convert(request):
    return lambda values: CONVERTERS[request.param](np.asarray(values, float))


def test_costs_in_every_entry_point(convert):
    cost = convert(COST)
    assert qm.assign(cost).total == 3
    assert qm.assign([convert(row) for row in COST]).total == 3
    assert qm.verify(cost, [1, 0])
    assert qm.linear_sum_assignment(cost)[1].tolist() == [1, 0]
    assert qm.paper.solve_graph(cost, qm.paper.sample_graph([1, 1])).total == 3
    for batch in ([cost], convert([COST])):
        assert qm.assign_batch(batch).totals.tolist() == [3]
        assert qm.linear_sum_assignment_batch(batch)[1][0].tolist() == [1, 0]


def test_constraints_and_labels(convert):
    arguments = {"max_counts": convert([1, 0]), "reject": convert([3, 4])}
    assert qm.assign(COST, prices=convert([1, 0]), **arguments).labels.tolist() == [-1, 0]
    assert qm.assign(COST, [1, 0], reject=convert(3)).total == 4
    assert qm.assign(COST, proportions=convert([0, 1])).total == 8
    assert qm.verify(COST, convert([1, 0]))
    assert qm.assign_batch([COST] * 2, convert([[2, 0], [0, 2]])).totals.tolist() == [2, 8]


def test_observations(convert):
    models = [norm(0), norm(3)]
    assert qm.match(convert([3, 1]), models).labels.tolist() == [1, 0]
    assert qm.match_batch(convert([[3, 1]]), models).labels.tolist() == [[1, 0]]
    assert qm.match_batch([convert([3, 1])], models)[0].labels.tolist() == [1, 0]


def test_bfloat16_keeps_its_range_and_infinity():
    cost = to_bfloat16([[2.0**100, np.inf], [1, 2.0**101]])
    assert qm.assign(cost).total == 3 * 2.0**100


def test_complex_extension_dtype_raises():
    with pytest.raises(TypeError, match="complex"):
        qm.assign(COST.astype(ml_dtypes.complex32))
