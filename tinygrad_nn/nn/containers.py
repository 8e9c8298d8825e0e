"""Modules that hold other modules, or parameters, in order or by name."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, Self

from numpy.typing import ArrayLike

from ..engine import Tensor
from ..trees import children
from .module import Module
from .parameter import Parameter


class Container(Module):
    """Its items are named by their keys alone, as in PyTorch: "0.weight".

    An item's type is `Any`, so that type checkers accept `model[0].weight`.
    """

    _items: Any

    def _checked(self, item: Any) -> Module | Parameter:
        if not isinstance(item, Module):
            repair = f"Write {item.__name__}(...)." if isinstance(item, type) else "Wrap it in an nn.Module."
            raise TypeError(f"{type(self).__name__} holds modules, not {item!r}. {repair}")
        return item

    def _attributes(self) -> dict[Any, Any]:
        others = {name: value for name, value in vars(self).items() if name != "_items"}
        return dict(children(self._items)) | others

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __setitem__(self, key: Any, item: Any) -> None:
        self._items[key] = self._checked(item)

    def __delitem__(self, key: Any) -> None:
        del self._items[key]


class ModuleList(Container, MutableSequence[Any]):
    """A list of modules.

    >>> list(nn.ModuleList([nn.Linear(2, 3)]).state_dict())
    ['0.weight', '0.bias']
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self._items = [self._checked(item) for item in (() if modules is None else modules)]

    def __getitem__(self, key: int | slice) -> Any:
        return type(self)(self._items[key]) if isinstance(key, slice) else self._items[key]

    def insert(self, index: int, module: Any) -> None:
        self._items.insert(index, self._checked(module))


class NamedContainer(Container):
    """Its items are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_items"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}") from None

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(value, Module) or name in vars(self).get("_items", ()):
            self._items[name] = self._checked(value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._items.pop(name, None) is None:
            super().__delattr__(name)


class ModuleDict(NamedContainer, MutableMapping[str, Any]):
    """A dict of modules.

    >>> list(nn.ModuleDict({"head": nn.Linear(2, 3)}).state_dict())
    ['head.weight', 'head.bias']
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # a module is equal only to itself

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        self._items = {}
        self.update(modules or {})


class ParameterList(ModuleList):
    """A list of parameters. Arrays and Tensors become parameters as they go in.

    >>> list(nn.ParameterList([np.ones(2), np.ones(3)]).state_dict())
    ['0', '1']
    """

    def __init__(self, modules: Iterable[ArrayLike] | None = None) -> None:
        super().__init__(modules)  # type: ignore[arg-type]

    def _checked(self, item: ArrayLike) -> Parameter:
        return item if isinstance(item, Parameter) else Parameter(item)


class Sequential(NamedContainer):
    """Runs its modules one after another. Given a dict, it names them by its keys.

    >>> model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    >>> model(np.ones((5, 2))).shape, model[:2](np.ones((5, 2))).shape
    ((5, 1), (5, 3))
    """

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        match modules:
            case [list() | tuple()]:
                raise TypeError("Sequential takes its modules one by one. Write nn.Sequential(*layers).")
            case [dict() as by_name]:
                named = children(by_name)
            case _:
                named = enumerate(modules)
        self._items = {str(name): self._checked(module) for name, module in named}

    def forward(self, input: ArrayLike) -> Tensor:
        for module in self._items.values():
            input = module(input)
        return input  # type: ignore[return-value]

    def __iter__(self) -> Iterator[Module]:
        return iter(self._items.values())

    def __getitem__(self, key: int | slice) -> Any:
        chosen = list(self._items.items())[key]
        return Sequential(dict(chosen)) if isinstance(key, slice) else chosen[1]

    def __setitem__(self, key: int, module: Module) -> None:
        super().__setitem__(list(self._items)[key], module)

    def __delitem__(self, key: int | slice) -> None:
        remaining = list(self)
        del remaining[key]
        self._items = {str(i): module for i, module in enumerate(remaining)}

    def append(self, module: Module) -> Self:
        """Adds a module at the end.

        >>> len(nn.Sequential(nn.Linear(2, 3)).append(nn.Tanh()))
        2
        """
        taken = [int(name) + 1 for name in self._items if name.isdigit()]  # a slice keeps its old numbers
        number = max([len(self), *taken])
        self._items[str(number)] = self._checked(module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end.

        >>> len(nn.Sequential().extend([nn.Linear(2, 3), nn.Tanh()]))
        2
        """
        for module in list(modules):
            self.append(module)
        return self
