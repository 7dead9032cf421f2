"""Each kind of problem that the API reports has a class of its own."""

from typing import TYPE_CHECKING, ClassVar

from mayfly.models import Problem

if TYPE_CHECKING:
    from mayfly.result import Result


class MayflyError(Exception):
    """The base of all that the client raises."""


class ConnectionFailedError(MayflyError):
    """The daemon cannot be reached, or has broken off its answer."""


class UnsafeArchiveError(MayflyError):
    """A folder from a session is too large, or tries to write outside its destination."""


class ExecFailedError(MayflyError):
    """From Result.check."""

    def __init__(self, result: "Result") -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        error, stderr = self.result.error, self.result.stderr
        told = error["traceback"] if error else stderr[-2000:]
        ending = "timed out" if self.result.timed_out else f"exited with {self.result.exit_code}"
        return f"it has {ending}\n{told}".strip()


class ApiError(MayflyError):
    slug: ClassVar[str] = ""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status = problem["status"]

    def __str__(self) -> str:
        return self.problem["detail"]


def error_for(problem: Problem) -> ApiError:
    slug = problem["type"].rpartition("/")[2]
    kinds = (kind for kind in ApiError.__subclasses__() if kind.slug == slug)
    return next(kinds, ApiError)(problem)


class InvalidRequestError(ApiError):
    slug = "invalid-request"


class ImageNotApprovedError(ApiError):
    slug = "image-not-approved"


class UnauthorizedError(ApiError):
    slug = "unauthorized"


class ForbiddenError(ApiError):
    slug = "forbidden"


class EgressNotAllowedError(ApiError):
    slug = "egress-not-allowed"


class NotFoundError(ApiError):
    slug = "not-found"


class MethodNotAllowedError(ApiError):
    slug = "method-not-allowed"


class IdempotencyConflictError(ApiError):
    slug = "idempotency-conflict"


class InvalidStateError(ApiError):
    slug = "invalid-state"


class SessionTerminatedError(ApiError):
    slug = "session-terminated"


class TooLargeError(ApiError):
    slug = "too-large"


class RangeNotSatisfiableError(ApiError):
    slug = "range-not-satisfiable"


class TenantConcurrencyExceededError(ApiError):
    slug = "tenant-concurrency-exceeded"


class RateLimitedError(ApiError):
    slug = "rate-limited"


class InternalError(ApiError):
    slug = "internal"


class StartFailedError(ApiError):
    slug = "start-failed"


class NotSupportedError(ApiError):
    slug = "not-supported"


class CapacityUnavailableError(ApiError):
    slug = "capacity-unavailable"


class GuestUnresponsiveError(ApiError):
    slug = "guest-unresponsive"


class DiskFullError(ApiError):
    slug = "disk-full"


class SnapshotDamagedError(ApiError):
    slug = "snapshot-damaged"


class SnapshotIncompatibleError(ApiError):
    slug = "snapshot-incompatible"


class StoreUnavailableError(ApiError):
    slug = "store-unavailable"


class FleetUnavailableError(ApiError):
    slug = "fleet-unavailable"


class HostUnresponsiveError(ApiError):
    slug = "host-unresponsive"


class RequestInterruptedError(ApiError):
    slug = "interrupted"


class BudgetExceededError(ApiError):
    slug = "budget-exceeded"


class VaultUnavailableError(ApiError):
    slug = "vault-unavailable"


class SignInUnavailableError(ApiError):
    slug = "sign-in-unavailable"
