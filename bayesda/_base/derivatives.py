"""Guard a hand-written derivative against being differentiated again."""

from typing import NoReturn, TypeVar

import jax

_T = TypeVar("_T")


def first_order_only(primals: _T, refusal: str) -> _T:
    """Return the values unchanged, but raise ``refusal`` if they are differentiated.

    Call this inside a JVP rule whose own derivative would be wrong.
    """
    identity = jax.custom_jvp(lambda x: x)

    @identity.defjvp
    def _(*_: object) -> NoReturn:
        raise NotImplementedError(refusal)

    return identity(primals)
