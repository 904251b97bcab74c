"""ReviewActor: the queue of reviews. Each runs on a thread of its own, so the actor never waits."""

import logging
import threading
from collections import deque
from typing import override

from crwd.actors.base import Actor
from crwd.actors.bus import Envelope
from crwd.actors.messages import REVIEW, RequestReview, ReviewEnded, ReviewReply
from crwd.actors.runtime import ActorRuntime
from crwd.tools.git.command import GitError
from crwd.workflows.steps.paths import to_host_failure
from crwd.workflows.steps.review import run_review_job

MAX_CONCURRENT_REVIEWS = 64

log = logging.getLogger(__name__)


class ReviewActor(Actor):
    def __init__(self, runtime: ActorRuntime) -> None:
        super().__init__(runtime.bus, REVIEW)
        self._runtime = runtime
        self._queue: deque[tuple[Envelope, RequestReview]] = deque()
        # The requester of each running review, by run and name.
        self._requesters: dict[tuple[str, str], Envelope] = {}

    @override
    def handle_envelope(self, envelope: Envelope) -> None:
        match envelope.message:
            case RequestReview() as request:
                self._queue.append((envelope, request))
            case ReviewEnded() as ended if ended.reply:
                self._requesters.pop((ended.run, ended.name)).send_reply(ended.reply)
            case ReviewEnded() as ended:
                self._requesters.pop((ended.run, ended.name)).send_failure(ended.error)
        while self._queue and len(self._requesters) < MAX_CONCURRENT_REVIEWS:
            requester, request = self._queue.popleft()
            self._requesters[request.run, request.job.name] = requester
            threading.Thread(target=self._run_review, args=[request], daemon=True).start()

    def _run_review(self, request: RequestReview) -> None:
        run, name = request.run, request.job.name
        try:
            ended = ReviewEnded(run=run, name=name, reply=self._build_reply(request))
        except Exception as error:
            log.exception("The review %s of run %s failed", name, run)
            ended = ReviewEnded(
                run=run, name=name, error=f"The review failed: {type(error).__name__}: {error}"
            )
        self.bus.send_message(REVIEW, ended)

    def _build_reply(self, request: RequestReview) -> ReviewReply:
        context = self._runtime.get_context(request.run)
        try:
            return ReviewReply(result=run_review_job(context, request.job))
        except (GitError, OSError) as error:
            return ReviewReply(result=to_host_failure(context, error))
