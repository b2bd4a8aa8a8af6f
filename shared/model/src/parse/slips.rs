//! Names that definitions get slightly wrong, and that would then never match.

/// The members of a hook's `event`: a run's, and then an inbox item's.
#[rustfmt::skip]
pub const EVENT_MEMBERS: &[&str] = &[
    "id", "project", "status", "outcome", "reason", "output", "processName", "title", "usage", "params", "attempt", "runAs",
    "parentId", "replayOf", "scheduledAt", "revision", "envelope", "createdAt", "startedAt", "finishedAt",
    "runId", "kind", "body", "assignedTo", "options", "expiresAt", "answer", "answeredBy", "answerUrl",
];

#[rustfmt::skip]
pub const ENVELOPE_MEMBERS: &[&str] = &[
    "id", "receivedAt", "target", "trigger", "source", "payload", "idempotencyKey", "concurrencyKey", "thread", "attachments", "invoker",
];

#[rustfmt::skip]
pub const GITHUB_EVENTS: &[&str] = &[
    "check_run", "check_suite", "deployment", "discussion", "discussion_comment", "installation", "issue_comment", "issues",
    "pull_request", "pull_request_review", "pull_request_review_comment", "release", "workflow_job", "workflow_run",
];

/// The known name that `name` differs from by letter case or by one letter, unless it is known itself.
pub fn slip_for<'a>(name: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let is_near = |known: &&str| {
        // Names that differ in a number, or are short, are often meant to differ.
        let may_differ = name.len().max(known.len()) > 3
            && name.len() < 64
            && !name.ends_with(|c: char| c.is_ascii_digit());
        known.eq_ignore_ascii_case(name) || may_differ && strsim::damerau_levenshtein(name, known) == 1
    };
    known.clone().into_iter().all(|known| known != name).then(|| known.into_iter().find(is_near)).flatten()
}
