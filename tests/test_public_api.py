"""The public names and signatures, so that a change to them is always a deliberate one."""

import dataclasses
import inspect
from pathlib import Path

import bayesdec as bd
from bayesdec._core.result import Result

PINNED = Path(__file__).with_name("public_api.txt")


def public_objects():
    for module in (bd, bd.estimators, bd.losses, bd.plot):
        for name in module.__all__:
            found = getattr(module, name)
            if inspect.ismodule(found):
                continue
            yield f"{module.__name__}.{name}", found
            for owner in found.__mro__[::-1] if inspect.isclass(found) else ():
                members = vars(owner) if owner.__module__.startswith("bayesdec") else {}
                if dataclasses.is_dataclass(owner):
                    members = {field.name: None for field in dataclasses.fields(owner)}
                for member in members:
                    if not member.startswith(("_", "set_")):
                        yield f"{module.__name__}.{name}.{member}", getattr(found, member, None)


def describe(name, found):
    if not callable(found) or (inspect.isclass(found) and issubclass(found, Exception)):
        return name
    signature = inspect.signature(found)
    if found.__init__ is Result.__init__ or dataclasses.is_dataclass(found):
        return name  # a result, which users do not build
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def test_the_public_api_is_as_pinned():
    assert sorted({describe(*pair) for pair in public_objects()}) == PINNED.read_text().splitlines()


def test_nothing_else_looks_public():
    for module in (bd.estimators, bd.losses, bd.plot):
        assert {name for name in vars(module) if not name.startswith("_")} == set(module.__all__)
    assert {name for name in vars(bd) if not name.startswith("_")} <= set(bd.__all__)


def test_every_public_function_and_class_has_an_example():
    bare = [
        n for n, found in public_objects() if callable(found) and ">>>" not in (found.__doc__ or "")
    ]
    assert bare == []
