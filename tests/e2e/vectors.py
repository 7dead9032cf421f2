"""A pattern that the doctor's probe holds in every vector register of a guest."""

PROBE = "/tmp/mayfly-probe"


class HeldVectors:
    def __init__(self, session, built):
        program = (built.build / "libexec/mayfly/mayfly-probe").read_bytes()
        session.call("PUT", f"/files?mode=755&path={PROBE}", program).expect(201)
        self.pid, self.kind = session.shell(f"{PROBE} hold", user="root").split()

    def check(self, session):
        session.shell(f"{PROBE} check {self.pid}", user="root")
