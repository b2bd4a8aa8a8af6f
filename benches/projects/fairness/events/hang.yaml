description: Waits for a reply for as long as a script may
auth: { provider: github, secret: GITHUB_WEBHOOK_SECRET }
script: { source: document, path: scripts/hang.js, timeoutSeconds: 840 }
