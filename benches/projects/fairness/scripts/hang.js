return oncue.tools.call("http_request", { url: oncue.params.payload.url, timeoutSeconds: 840 });
