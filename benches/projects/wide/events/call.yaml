description: Makes the tool calls that its payload lists
auth: { provider: github, secret: GITHUB_WEBHOOK_SECRET }
workflow: call
