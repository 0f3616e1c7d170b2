"""The use of a resource that is never kept, such as an image."""

import asyncio

from hunter.errors import CloudError
from hunter.model import Order, Resource


class Loan:
    """Its resource's task belongs to the process, so the borrower has only to set `returned`."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.returned = asyncio.Event()
        self._made: asyncio.Future[Resource | CloudError] = asyncio.Future()

    def settle(self, result: Resource | CloudError) -> None:
        if not self._made.done():  # as it is if the borrower has given up
            self._made.set_result(result)
        if isinstance(result, CloudError):
            self.returned.set()

    async def ready(self) -> Resource:
        """Raises `CloudError` if it could not be made."""
        if isinstance(result := await self._made, CloudError):
            raise result
        return result
