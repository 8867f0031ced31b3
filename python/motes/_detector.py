"""What is particular to an experiment, and its file."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib import resources
from inspect import signature
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from motes import _motes
from motes._arrays import Argument, Caller
from motes.files.whole import whole_file

_FORMAT = "motes-detector"
_VERSION = 1
_Kind = TypeVar("_Kind")
_SHIPPED = resources.files("motes") / "detectors"


@dataclass(slots=True)
class Layer:
    """A barrel round the z axis, or a disc across it. Lengths are in mm.

    Resolutions and material that are left out are those that silicon at this radius tends to have.
    """

    shape: Literal["barrel", "disc"]
    r: tuple[float, float]
    """The least and greatest radius of its hits."""
    z: tuple[float, float]
    resolution_rphi: float | None = None
    """The standard deviation round the axis."""
    resolution_along: float | None = None
    """The standard deviation in z on a barrel, and in r on a disc."""
    material: float | None = None
    """The thickness in radiation lengths."""
    sensitive: bool = True
    """False for a layer that only scatters, such as a beam pipe."""

    @classmethod
    def _of(cls, fields: Sequence[Any]) -> Self:
        is_disc, r, z, *rest = fields
        return cls("disc" if is_disc else "barrel", tuple(r), tuple(z), *rest)

    def _fields(self) -> tuple[object, ...]:
        if self.shape not in ("barrel", "disc"):
            raise _motes.InvalidArgument(f"a layer is a 'barrel' or a 'disc', not {self.shape!r}")
        place = (self.shape == "disc", self.r, self.z)
        traits: Sequence[object] = (self.resolution_rphi, self.resolution_along, self.material)
        if None in traits:
            usual = _motes.silicon_layer(*place)[3:6]
            traits = tuple(b if a is None else a for a, b in zip(traits, usual, strict=True))
        return (*place, *traits, self.sensitive)


@dataclass(slots=True, repr=False)
class Detector:
    """Layers, and the shape of the field. Change any of it in place.

    >>> detector = motes.Detector.load("trackml")
    >>> detector
    Detector(11 barrels, 38 discs)
    >>> detector.layers[0].material *= 1.5
    """

    layers: list[Layer]
    field_profile: list[tuple[float, float]] = field(default_factory=list)
    """The field on the axis, as pairs of |z| and a share of the field at the origin. Straight lines
    join them, from (0, 1), and the last holds from there on."""
    field_uncertainty: float = 0.03
    """How wrong that share may be at |z| = 1 m. It is taken to grow as z²."""

    @classmethod
    def from_hits(cls, hits: object, layers: object = None) -> Self:
        """Learns the geometry from hits (n, 3), of one event or several.

        `layers` may give an integer label for each hit. Otherwise the gaps tell the layers apart.
        """
        points = Argument("hits", hits)
        caller = Caller(points, None)
        found = _motes.learn_layers(
            caller.lend(points, points.float_type),
            caller.lend_indices("layers", layers),
            caller.setting,
        )
        return cls([Layer._of(fields) for fields in found])

    @classmethod
    def example(cls) -> Self:
        """A made-up silicon tracker, which `simulate_event` uses by default."""
        return cls([Layer._of(fields) for fields in _motes.example_layers()])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file that `save` wrote, or else the shipped detector of that name: "trackml"."""
        shipped = {file.name.removesuffix(".json"): file for file in _SHIPPED.iterdir()}
        file = shipped[str(path)] if path in shipped and not Path(path).is_file() else Path(path)
        if not (file.is_file() or Path(path).suffix):
            raise FileNotFoundError(
                f"{path} is no file, nor a shipped detector: {', '.join(shipped)}"
            )
        try:
            detector = cls._from_json(json.loads(file.read_bytes()))
            detector.check()
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise _motes.InvalidArgument(f"{path} is not a usable detector: {error}") from None
        return detector

    @classmethod
    def _from_json(cls, content: Any) -> Self:
        if not isinstance(content, dict) or content.pop("format", None) != _FORMAT:
            raise ValueError(f'it lacks "format": "{_FORMAT}"')
        if (version := content.pop("version", None)) != _VERSION:
            raise ValueError(f"it has version {version!r}, but this motes reads only {_VERSION}")
        detector = _from_fields(cls, content, "it")
        detector.layers = [
            _from_fields(Layer, fields, f"layer {i}") for i, fields in enumerate(content["layers"])
        ]
        for layer in detector.layers:
            layer.r, layer.z = pair("r", layer.r), pair("z", layer.z)
        detector.field_profile = [pair("field_profile", point) for point in detector.field_profile]
        return detector

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes versioned JSON, with a line for each layer."""
        self.check()
        # Defaults are written out, so that a later release cannot change what the file means.
        layers = [asdict(Layer._of(layer._fields())) for layer in self.layers]
        head = {
            "format": _FORMAT,
            "version": _VERSION,
            "field_profile": [pair("field_profile", point) for point in self.field_profile],
            "field_uncertainty": self.field_uncertainty,
        }
        lines = [f'  "{name}": {json.dumps(value, default=float)},' for name, value in head.items()]
        rows = ",\n".join(f"    {json.dumps(layer, default=float)}" for layer in layers)
        with whole_file(os.fspath(path)) as stream:
            stream.write("\n".join(["{", *lines, '  "layers": [', rows, "  ]", "}\n"]).encode())

    def check(self) -> None:
        """Raises an error that names any value of the wrong kind, or out of range."""
        for index, layer in enumerate(self.layers):
            for name in ("r", "z"):
                pair(f"{name} of layer {index}", getattr(layer, name))
            for name in ("resolution_rphi", "resolution_along", "material"):
                if (value := getattr(layer, name)) is not None:
                    _number(f"{name} of layer {index}", value)
            if not isinstance(layer.sensitive, bool):
                raise _motes.InvalidArgument(f"sensitive of layer {index} must be true or false")
        for point in self.field_profile:
            pair("field_profile", point)
        _number("field_uncertainty", self.field_uncertainty)
        _motes.check_detector(self._fields())

    @contextmanager
    def _lent(self) -> Iterator[tuple[object, ...]]:
        """The fields for the extension. They are looked at closely only if that refuses them."""
        try:
            yield self._fields()
        except (TypeError, RuntimeError):
            self.check()
            raise

    def _fields(self) -> tuple[object, ...]:
        layers = [layer._fields() for layer in self.layers]
        return layers, self.field_profile, self.field_uncertainty

    def __repr__(self) -> str:
        discs = sum(layer.shape == "disc" for layer in self.layers)
        return f"Detector({len(self.layers) - discs} barrels, {discs} discs)"


def _from_fields(kind: type[_Kind], given: Any, name: str) -> _Kind:
    if not isinstance(given, dict):
        raise ValueError(f"{name} must be an object, not {given!r}")
    try:
        signature(kind).bind(**given)
    except TypeError as error:
        raise ValueError(f"{name} has the wrong keys: {error}") from None
    return kind(**given)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise _motes.InvalidArgument(f"{name} must be a number, not {value!r}")
    return float(value)


def pair(name: str, value: Any) -> tuple[float, float]:
    if not hasattr(value, "__len__") or len(value) != 2:
        raise _motes.InvalidArgument(f"{name} needs a pair of numbers, not {value!r}")
    return _number(name, value[0]), _number(name, value[1])
