// Each kind of problem that the API reports has a class of its own.
import type {Problem} from './models.js';
import type {Result} from './result.js';

/** The base of all that the client throws. */
export class MayflyError extends Error {
    override name = this.constructor.name;
}

/** The daemon cannot be reached, or has broken off its answer. */
export class ConnectionFailedError extends MayflyError {}

/** A folder from a session is too large. */
export class UnsafeArchiveError extends MayflyError {}

/** From Result.check. */
export class ExecFailedError extends MayflyError {
    constructor(readonly result: Result) {
        const ending = result.timed_out ? 'timed out' : `exited with ${result.exit_code}`;
        super(`it has ${ending}\n${result.error?.traceback ?? result.stderr.slice(-2000)}`.trim());
    }
}

export class ApiError extends MayflyError {
    readonly status: number;

    constructor(readonly problem: Problem) {
        super(problem.detail);
        this.status = problem.status;
    }
}

export class InvalidRequestError extends ApiError {}
export class ImageNotApprovedError extends ApiError {}
export class UnauthorizedError extends ApiError {}
export class ForbiddenError extends ApiError {}
export class EgressNotAllowedError extends ApiError {}
export class NotFoundError extends ApiError {}
export class MethodNotAllowedError extends ApiError {}
export class IdempotencyConflictError extends ApiError {}
export class InvalidStateError extends ApiError {}
export class SessionTerminatedError extends ApiError {}
export class TooLargeError extends ApiError {}
export class RangeNotSatisfiableError extends ApiError {}
export class TenantConcurrencyExceededError extends ApiError {}
export class RateLimitedError extends ApiError {}
export class InternalError extends ApiError {}
export class StartFailedError extends ApiError {}
export class NotSupportedError extends ApiError {}
export class CapacityUnavailableError extends ApiError {}
export class GuestUnresponsiveError extends ApiError {}
export class DiskFullError extends ApiError {}
export class SnapshotDamagedError extends ApiError {}
export class SnapshotIncompatibleError extends ApiError {}
export class StoreUnavailableError extends ApiError {}
export class FleetUnavailableError extends ApiError {}
export class BudgetExceededError extends ApiError {}
export class VaultUnavailableError extends ApiError {}
export class SignInUnavailableError extends ApiError {}
export class HostUnresponsiveError extends ApiError {}
export class RequestInterruptedError extends ApiError {}

const kinds = new Map<string, typeof ApiError>([
    ['invalid-request', InvalidRequestError],
    ['image-not-approved', ImageNotApprovedError],
    ['unauthorized', UnauthorizedError],
    ['forbidden', ForbiddenError],
    ['egress-not-allowed', EgressNotAllowedError],
    ['not-found', NotFoundError],
    ['method-not-allowed', MethodNotAllowedError],
    ['idempotency-conflict', IdempotencyConflictError],
    ['invalid-state', InvalidStateError],
    ['session-terminated', SessionTerminatedError],
    ['too-large', TooLargeError],
    ['range-not-satisfiable', RangeNotSatisfiableError],
    ['tenant-concurrency-exceeded', TenantConcurrencyExceededError],
    ['rate-limited', RateLimitedError],
    ['internal', InternalError],
    ['start-failed', StartFailedError],
    ['not-supported', NotSupportedError],
    ['capacity-unavailable', CapacityUnavailableError],
    ['guest-unresponsive', GuestUnresponsiveError],
    ['disk-full', DiskFullError],
    ['snapshot-damaged', SnapshotDamagedError],
    ['snapshot-incompatible', SnapshotIncompatibleError],
    ['store-unavailable', StoreUnavailableError],
    ['fleet-unavailable', FleetUnavailableError],
    ['budget-exceeded', BudgetExceededError],
    ['vault-unavailable', VaultUnavailableError],
    ['sign-in-unavailable', SignInUnavailableError],
    ['host-unresponsive', HostUnresponsiveError],
    ['interrupted', RequestInterruptedError],
]);

export function errorFor(problem: Problem): ApiError {
    return new (kinds.get(problem.type.split('/').at(-1) ?? '') ?? ApiError)(problem);
}
