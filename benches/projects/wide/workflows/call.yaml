description: Lets a delivery reach the tools that a trigger's own script may not call
start: run
states:
  run:
    type: script_task
    script: { source: document, path: scripts/call.js, timeoutSeconds: 840 }
    params: { payload: "${params.payload}" }
    storeAs: result
    on: { success: done }
  done: { type: terminal, result: "${state.result}" }
