description: Starts a workflow that polls
auth: { provider: github, secret: GITHUB_WEBHOOK_SECRET }
workflow: poll
