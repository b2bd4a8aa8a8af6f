description: Tells when its script began
auth: { provider: github, secret: GITHUB_WEBHOOK_SECRET }
script: scripts/now.js
