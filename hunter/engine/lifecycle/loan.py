"""The use of a resource that is never kept, such as an image."""

import asyncio

from hunter.errors import CloudError
from hunter.model import Order, Resource


class Loan:
    """Its resource's task belongs to the process, so the borrower has only to set `returned`."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.returned = asyncio.Event()
        self._settled = asyncio.Event()
        self._result: Resource | CloudError | None = None

    def settle(self, result: Resource | CloudError) -> None:
        self._result = result
        self._settled.set()
        if isinstance(result, CloudError):
            self.returned.set()

    async def ready(self) -> Resource:
        """Raises `CloudError` if it could not be made."""
        await self._settled.wait()
        if isinstance(self._result, CloudError):
            raise self._result
        assert self._result is not None
        return self._result
