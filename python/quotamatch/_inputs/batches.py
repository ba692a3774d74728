"""Read the problems of a batch, and pair each per-problem value with its problem."""

from collections.abc import Hashable, Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._names import NamedValues, are_names_equal, format_names, list_names
from .arrays import as_array, is_dask, is_sparse
from .costs import as_cost_array
from .joint_limits import JointLimit
from .tables import UNNAMED_TYPES, as_table, get_axis_names, is_pandas, split_key_column


@dataclass(frozen=True, slots=True)
class Batch:
    """The problems of a batch, and their names."""

    #: A list, or an array whose first axis is the problem.
    problems: Any
    #: The name of each problem, or None if they are unnamed.
    problem_names: tuple[Hashable, ...] | None = None
    #: For an array, the names along its other axes, as from `get_axis_names`.
    axis_names: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.problems)

    @property
    def is_stack(self) -> bool:
        """Whether the problems are in one array."""
        return not isinstance(self.problems, list)


def as_batch(value: Any, argument: str) -> Batch:
    """Read a mapping of problems, an iterable of problems, or an array with a batch axis."""
    if isinstance(value, np.ndarray):
        is_list = value.dtype == object and value.ndim == 1
        return Batch(list(value) if is_list else as_array(value, argument))
    if isinstance(value, Mapping):
        return Batch(list(value.values()), tuple(value))
    is_table = is_pandas(value) or hasattr(type(value), "columns")
    if is_table or is_sparse(value) or isinstance(value, (str, set)):
        raise TypeError(
            f"{argument} must be an array with a leading batch axis, or a list or mapping of "
            f"problems, not a {type(value).__name__}"
        )
    is_array = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    if isinstance(value, Iterable) and not is_array:
        return Batch(list(value))
    index, *axis_names = get_axis_names(value) or (None,)
    problem_names = None if index is None else tuple(list_names(index))
    return Batch(as_array(value, argument), problem_names, tuple(axis_names))


def as_cost_batch(costs: Any, maximize: bool) -> Batch:
    """Read a batch of cost matrices. If it is one array, convert that for the core."""
    batch = as_batch(costs, "costs")
    if not batch.is_stack:
        return batch
    stack = as_cost_array(batch.problems, maximize, "costs")
    if stack.ndim != 3:
        raise ValueError(f"costs must have shape (problems, rows, columns), not {stack.shape}")
    return Batch(stack, batch.problem_names, batch.axis_names)


class BatchArguments:
    """The constraints that a batch has, each either shared or in the order of the problems."""

    def __init__(self, arguments: dict[str, Any], batch: Batch) -> None:
        self.shared: dict[str, Any] = {}
        #: Each is a list, an array or `NamedValues`, with the problem on its first axis.
        self.per_problem: dict[str, Any] = {}
        for argument, value in arguments.items():
            if value is None:
                continue
            value = _load_value(value, argument)
            if _is_per_problem(value, argument):
                self.per_problem[argument] = _align_to_problems(value, argument, batch)
            else:
                self.shared[argument] = value

    @property
    def can_broadcast(self) -> bool:
        """Whether every per-problem value converts to one array, with no loss of names or dtype."""
        return all(
            all(isinstance(item, UNNAMED_TYPES) for item in value)
            and len({getattr(item, "dtype", None) for item in value}) == 1
            for value in self.per_problem.values()
            if isinstance(value, (list, tuple))
        )

    def select_problem(self, index: int) -> dict[str, Any]:
        """Return the arguments of one problem."""
        return self.shared | {
            argument: NamedValues(value.names, value.values[index])
            if isinstance(value, NamedValues)
            else value[index]
            for argument, value in self.per_problem.items()
        }


def _load_value(value: Any, argument: str) -> Any:
    """Compute a lazy value once, so that it is not computed again for each problem."""
    if isinstance(value, (dict, UNNAMED_TYPES, JointLimit)):
        return value
    if argument == "joint_limits" and isinstance(value, Iterable):
        return value if isinstance(value, Mapping) else list(value)
    if (table := as_table(value)) is not None:
        return table
    if is_dask(value):
        return value.compute()
    has_shape = isinstance(value, Mapping) or hasattr(value, "shape")
    return value if has_shape else as_array(value, argument)


def _is_per_problem(value: Any, argument: str) -> bool:
    if argument.startswith("group_"):
        return _count_axes(value) > 2
    if isinstance(value, (list, tuple)):
        return not all(map(_is_scalar, value))
    if isinstance(value, Mapping):
        return not all(map(_is_scalar, value.values()))
    return len(getattr(value, "shape", ())) > 1 and split_key_column(value) is None


def _count_axes(value: Any) -> int:
    """Return the depth of nested sequences, mappings and arrays."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return 1 + max(map(_count_axes, value), default=0)
    return len(getattr(value, "shape", ()))


def _is_scalar(value: Any) -> bool:
    if hasattr(value, "ndim"):
        return not value.ndim
    return isinstance(value, str) or not isinstance(value, Sized)


def _align_to_problems(value: Any, argument: str, batch: Batch) -> Any:
    """Return a per-problem value in the order of the problems."""
    problem_count, problem_names = len(batch), batch.problem_names
    if isinstance(value, Mapping):
        if problem_names is None:
            raise ValueError(
                f"{argument} maps names to sequences, which needs a batch that is a mapping too; "
                "otherwise give a list with one value for each problem"
            )
        return NamedValues(list(value), list(value.values())).align(
            problem_names, argument, "problem"
        )

    index, columns, *_ = get_axis_names(value) or (None, None)
    if index is not None or columns is not None:
        value = as_array(value, argument)
    if index is not None and problem_names is not None:
        value = np.transpose(NamedValues(index, value.T).align(problem_names, argument, "problem"))
    elif len(value) != problem_count:
        raise ValueError(
            f"{argument} has values for {len(value)} problems, but there are {problem_count}"
        )
    elif index is not None and not are_names_equal(index, range(problem_count)):
        raise ValueError(
            f"{argument} has the index {format_names(list_names(index))}, but the problems are "
            f"unnamed, so it must be 0 to {problem_count - 1}; give the problems as a mapping "
            "to align them by name"
        )
    return value if columns is None else NamedValues(columns, value)
