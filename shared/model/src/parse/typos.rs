//! Names that definitions get slightly wrong, and that would then never match.

/// The members of a hook's `event`: a run's, and then an inbox item's.
#[rustfmt::skip]
pub const EVENT_MEMBERS: &[&str] = &[
    "id", "project", "status", "outcome", "reason", "output", "processName", "title", "usage", "params",
    "attempt", "runAs", "parentId", "replayOf", "scheduledAt", "revision", "envelope", "createdAt",
    "startedAt", "finishedAt",
    "runId", "kind", "body", "assignedTo", "options", "expiresAt", "answer", "answeredBy", "answerUrl",
];

#[rustfmt::skip]
pub const ENVELOPE_MEMBERS: &[&str] = &[
    "id", "receivedAt", "target", "trigger", "source", "payload", "idempotencyKey", "concurrencyKey",
    "thread", "attachments", "invoker",
];

#[rustfmt::skip]
pub const GITHUB_EVENTS: &[&str] = &[
    "check_run", "check_suite", "deployment", "discussion", "discussion_comment", "installation",
    "issue_comment", "issues", "pull_request", "pull_request_review", "pull_request_review_comment",
    "release", "workflow_job", "workflow_run",
];

/// The known name that `name` differs from by letter case or by one letter, unless it is known itself.
pub fn typo_for<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    if known.contains(&name) {
        return None;
    }
    known.iter().copied().find(|known| known.eq_ignore_ascii_case(name) || is_one_letter_off(name, known))
}

fn is_one_letter_off(name: &str, known: &str) -> bool {
    // Names that are short, or end in a number, are often meant to differ by one character.
    let is_short = name.len().max(known.len()) <= 3;
    let is_numbered = name.ends_with(|c: char| c.is_ascii_digit());
    !is_short && !is_numbered && name.len() < 64 && strsim::damerau_levenshtein(name, known) == 1
}
